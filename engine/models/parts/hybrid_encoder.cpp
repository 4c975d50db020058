#include "engine/models/parts/hybrid_encoder.h"

#include <functional>

#include "engine/models/parts/conv_weights.h"

namespace boxcar {
namespace {

/// Adds a 1x1 convolution of a block's input to the graph, without its activation.
using Pointwise = std::function<ValueId(const std::string& name, const ConvWeights& taps)>;

class Paths {
 public:
  Paths(Layers& nn, const std::string& prefix, Activation activation)
      : nn_(nn),
        activation_(activation),
        is_d_fine_(nn.weights.has_prefix(prefix + "fpn_blocks.0.csp_rep1.")) {}

  ValueId lateral(const std::string& name, ValueId x) {
    return conv(name, x, is_d_fine_ ? Activation::kNone : activation_);
  }

  ValueId halve(const std::string& name, ValueId x) {
    if (!is_d_fine_) return conv(name, x, activation_, 2);
    return conv(name + ".conv2", conv(name + ".conv1", x, Activation::kNone), Activation::kNone, 2);
  }

  /// The block `name` on `arriving`, enlarged if it is `coarser`, joined with `resident`. The two
  /// are never joined: each has its part of the first convolutions, the coarser at its own size.
  ValueId fuse(const std::string& name, ValueId arriving, ValueId resident, bool coarser) {
    const int64_t first = nn_.graph.shape(arriving)[1];
    const int64_t second = nn_.graph.shape(resident)[1];
    const Pointwise input = [&](const std::string& layer, const ConvWeights& taps) {
      require(taps.weight.shape() == Shape{taps.channels(), first + second, 1, 1}, layer, " is ",
              to_string(taps.weight.shape()), ", and not a 1x1 convolution of ", first + second,
              " channels");
      ValueId term = taps.inputs(0, first).apply(nn_, layer + ".arriving", arriving);
      const ValueId own = taps.inputs(first, second).apply(nn_, layer, resident);
      if (coarser) term = nn_.graph.node(layer, ResizeNearest{}, {term, own});
      return nn_.add(layer, own, term);
    };
    return is_d_fine_ ? elan(name, input) : csp(name, input);
  }

 private:
  ConvWeights take(const std::string& name) {
    return ConvWeights::normalized(nn_, name + ".conv", name + ".norm");
  }

  ValueId conv(const std::string& name, ValueId x, Activation activation, int stride = 1) {
    return nn_.activate(name, take(name).apply(nn_, name, x, stride), activation);
  }

  ValueId rep_vgg(const std::string& name, ValueId x) {
    ConvWeights taps = take(name + ".conv1");
    with_context(name, [&] { taps.add_centred(take(name + ".conv2")); });
    return nn_.activate(name, taps.apply(nn_, name, x), activation_);
  }

  ValueId csp(const std::string& name, const Pointwise& input) {
    const auto branch = [&](const std::string& layer) {
      return nn_.activate(layer, input(layer, take(layer)), activation_);
    };
    const ValueId side = branch(name + ".conv2");
    ValueId x = branch(name + ".conv1");
    const int blocks = nn_.weights.count(name + ".bottlenecks");
    for (int i = 0; i < blocks; ++i) x = rep_vgg(cat(name, ".bottlenecks.", i), x);
    x = nn_.add(name, x, side);
    return nn_.weights.has_prefix(name + ".conv3.") ? conv(name + ".conv3", x, activation_) : x;
  }

  /// Its own convolutions end in SiLU, whatever those of its CSP layers do.
  ValueId elan(const std::string& name, const Pointwise& input) {
    constexpr Activation kSilu = Activation::kSilu;
    const ConvWeights both = take(name + ".conv1");
    const int64_t half = both.channels() / 2;
    require(both.channels() % 2 == 0, name, ".conv1 has an odd number of filters");
    ValueIds maps;
    maps.reserve(4);
    for (int64_t i = 0; i < 2; ++i) {
      const std::string layer = cat(name, ".conv1.", i);
      maps.push_back(
          nn_.activate(layer, input(layer, both.filters(2 * half, i * half, half)), kSilu));
    }
    const Pointwise last = [&](const std::string& layer, const ConvWeights& taps) {
      return taps.apply(nn_, layer, maps.back());
    };
    for (int i = 1; i <= 2; ++i)
      maps.push_back(conv(cat(name, ".conv", i + 1), csp(cat(name, ".csp_rep", i), last), kSilu));
    return conv(name + ".conv4", nn_.graph.node(name, Concat{1}, maps), kSilu);
  }

  Layers& nn_;
  Activation activation_;
  bool is_d_fine_;
};

ValueId attend(Layers& nn, const std::string& name, ValueId map, const HybridEncoder& options) {
  std::optional<ValueId> positions;
  if (options.positions) positions = sine_positions(nn, name, map, *options.positions);
  ValueId x = map_to_tokens(nn, name, map);
  const int layers = nn.weights.count(name + ".layers");
  for (int i = 0; i < layers; ++i)
    x = encoder_layer(nn, cat(name, ".layers.", i, '.'), x, options.layer, positions);
  return tokens_to_map(nn, name, x, map);
}

}  // namespace

ValueIds build_hybrid_encoder(Layers& nn, const std::string& prefix, ValueIds maps,
                              const HybridEncoder& options) {
  for (size_t i = 0; i < options.attended.size(); ++i) {
    ValueId& map = maps.at(options.attended[i]);
    map = attend(nn, cat(prefix, "aifi.", i), map, options);
  }
  Paths paths(nn, prefix, options.activation);
  for (size_t i = 0; i + 1 < maps.size(); ++i) {
    const size_t level = maps.size() - 1 - i;
    maps[level] = paths.lateral(cat(prefix, "lateral_convs.", i), maps[level]);
    maps[level - 1] =
        paths.fuse(cat(prefix, "fpn_blocks.", i), maps[level], maps[level - 1], /*coarser=*/true);
  }
  for (size_t i = 0; i + 1 < maps.size(); ++i) {
    const ValueId halved = paths.halve(cat(prefix, "downsample_convs.", i), maps[i]);
    maps[i + 1] = paths.fuse(cat(prefix, "pan_blocks.", i), halved, maps[i + 1], /*coarser=*/false);
  }
  return maps;
}

}  // namespace boxcar
