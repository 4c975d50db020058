// The smaller sizes have an affine block after each ReLU: one factor and one term. The factor goes
// into the convolution before the ReLU. The term goes into the bias of the next one, unless that
// pads its input, and only then is it added to the map.

#include "engine/models/parts/hgnet.h"

#include <cmath>

#include "engine/models/parts/conv_weights.h"

namespace boxcar {
namespace {

/// A map, and a term that is still to be added to it.
struct Shifted {
  ValueId map;
  float term = 0;
};

class HgNet {
 public:
  explicit HgNet(Layers& nn) : nn_(nn) {}

  Shifted stem(const std::string& name, ValueId images) {
    Shifted x{images};
    x = padded(name + "pad", layer(name + "stem1", {&x}, 2));
    Shifted side = padded(name + "pad", layer(name + "stem2a", {&x}));
    side = layer(name + "stem2b", {&side});
    x.map = nn_.graph.node(name + "pool", MaxPool{2}, {x.map});
    x = layer(name + "stem3", {&x, &side}, 2);
    return layer(name + "stem4", {&x});
  }

  Shifted stage(const std::string& name, Shifted x) {
    if (nn_.weights.has_prefix(name + ".downsample."))
      x = {convolve(name + ".downsample", take(name + ".downsample"), {&x}, 2)};
    const int blocks = std::max(nn_.weights.count(name + ".blocks"), 1);
    for (int i = 0; i < blocks; ++i) x = block(cat(name, ".blocks.", i), x, /*residual=*/i > 0);
    settle(name, x);
    return x;
  }

 private:
  /// Maps that are read as one, joined along their channels.
  using Pieces = std::vector<Shifted*>;

  ValueId scalar(const std::string& name, float value) {
    return nn_.graph.constant(name, Tensor::floats({}, std::vector{value}));
  }

  void settle(const std::string& name, Shifted& x) {
    if (x.term != 0) x = {nn_.graph.node(name + ".lab", Add{}, {x.map, scalar(name, x.term)})};
  }

  /// With a row below and a column on the right, which are zeros once the term is added.
  Shifted padded(const std::string& name, Shifted x) {
    const auto list = [&](const Shape& values) {
      return nn_.graph.constant(name, Tensor::list(values));
    };
    x.map = nn_.graph.node(name, Pad{},
                           {x.map, list({0, 0, 1, 1}), scalar(name, 0 - x.term), list({2, 3})});
    return x;
  }

  ConvWeights take(const std::string& name) {
    return ConvWeights::normalized(nn_, name + ".convolution", name + ".normalization");
  }

  ValueId convolve(const std::string& name, ConvWeights taps, const Pieces& pieces, int stride) {
    const bool pads = taps.weight.dim(2) > 2;
    ValueIds maps;
    maps.reserve(pieces.size());
    int64_t first = 0;
    for (Shifted* piece : pieces) {
      const int64_t count = nn_.graph.shape(piece->map)[1];
      if (pads || first + count > taps.weight.dim(1)) settle(name, *piece);
      if (piece->term != 0) taps.shift_inputs(first, count, piece->term);
      maps.push_back(piece->map);
      first += count;
    }
    const ValueId x = maps.size() == 1 ? maps[0] : nn_.graph.node(name, Concat{1}, maps);
    return taps.apply(nn_, name + ".convolution", x, stride);
  }

  /// A convolution, its batch norm, a ReLU and any affine block.
  Shifted layer(const std::string& name, const Pieces& pieces, int stride = 1) {
    const bool affine = nn_.weights.has_prefix(name + ".lab.");
    const auto number = [&](const char* part) {
      const Tensor one = nn_.weights.take(name + part, 1);
      require(one.dim(0) == 1, name, part, " has ", one.dim(0), " numbers, and not one");
      return one.as<float>()[0];
    };
    const float factor = affine ? number(".lab.scale") : 1;
    ConvWeights taps = take(name);
    if (affine) taps.scale(std::abs(factor));
    ValueId x = nn_.activate(name, convolve(name, std::move(taps), pieces, stride));
    if (factor < 0) x = nn_.graph.node(name + ".lab", Mul{}, {x, scalar(name, -1)});
    return {x, affine ? number(".lab.bias") : 0};
  }

  Shifted block(const std::string& name, Shifted input, bool residual) {
    const int layers = nn_.weights.count(name + ".layers");
    std::vector<Shifted> maps(layers + 1, input);
    Pieces all = {maps.data()};
    all.reserve(maps.size());
    for (int i = 0; i < layers; ++i) {
      const std::string own = cat(name, ".layers.", i);
      if (nn_.weights.has_prefix(own + ".conv1.")) {
        Shifted mixed{convolve(own + ".conv1", take(own + ".conv1"), {&maps[i]}, 1)};
        maps[i + 1] = layer(own + ".conv2", {&mixed});
      } else {
        maps[i + 1] = layer(own, {&maps[i]});
      }
      all.push_back(&maps[i + 1]);
    }
    Shifted x = layer(name + ".aggregation.0", all);
    x = layer(name + ".aggregation.1", {&x});
    if (!residual) return x;
    return {nn_.add(name, x.map, maps[0].map), x.term + maps[0].term};
  }

  Layers& nn_;
};

}  // namespace

Backbone build_hgnet(Layers& nn, const std::string& prefix, ValueId images) {
  HgNet network(nn);
  Shifted x = network.stem(prefix + "embedder.", images);
  const int count = nn.weights.count(prefix + "encoder.stages");
  Backbone backbone{"hgnet_v2"};
  backbone.stages.reserve(count);
  for (int i = 0; i < count; ++i) {
    x = network.stage(cat(prefix, "encoder.stages.", i), x);
    const int64_t stride = nn.graph.shape(images)[2] / nn.graph.shape(x.map)[2];
    backbone.stages.push_back({x.map, static_cast<int>(stride)});
  }
  return backbone;
}

}  // namespace boxcar
