#include "engine/models/families/ssd/backbones.h"

#include "engine/models/families/ssd/ssd.h"
#include "engine/models/parts/mobilenet_v3.h"

namespace boxcar::ssd {
namespace {

ValueId scalar(Layers& nn, const std::string& name, float value) {
  return nn.graph.constant(name, Tensor::floats({}, std::array{value}));
}

ValueId conv_relu(Layers& nn, const std::string& name, ValueId x,
                  Layers::ConvOptions options = {}) {
  return nn.activate(name, nn.conv(name, x, options));
}

/// Each cell's channels at a length of 1, times a weight for each channel.
ValueId rescaled(Layers& nn, ValueId x) {
  const std::string name = "backbone.scale_weight";
  const auto node = [&](Op op, ValueIds inputs) {
    return nn.graph.node(name, std::move(op), std::move(inputs));
  };
  const auto list = [&](const Shape& values) {
    return nn.graph.constant(name, Tensor::list(values));
  };
  // A power, unlike a product, is never kept in half precision, which these would overflow.
  const ValueId squares = node(Binary{Binary::Kind::kPow}, {x, scalar(nn, name, 2)});
  const ValueId length = node(Unary{Unary::Kind::kSqrt}, {node(Reduce{}, {squares, list({1})})});
  const ValueId divisor = node(Binary{Binary::Kind::kMax}, {length, scalar(nn, name, 1e-12F)});
  const ValueId weights = node(Reshape{}, {nn.parameter(name, 1), list({-1, 1, 1})});
  return node(Mul{}, {node(Binary{Binary::Kind::kDiv}, {x, divisor}), weights});
}

}  // namespace

ValueId conv_relu6(Layers& nn, const std::string& name, ValueId x, int stride) {
  x = nn.conv_norm(name, x, Activation::kRelu, {.stride = stride});
  return nn.graph.node(name, Binary{Binary::Kind::kMin}, {x, scalar(nn, name, 6)});
}

ValueIds build_vgg_maps(Layers& nn, ValueId images) {
  const MaxPool halve{2, {.stride = 2}};
  const Pool halve_rounding_up{.axes = {{{2, 2}, {2, 2}}}, .ceil_mode = true};
  ValueId x = images;
  // A convolution and its ReLU take two places in the sequence, and a pool one.
  for (const int place : {0, 2, 5, 7, 10, 12, 14, 17, 19, 21}) {
    const std::string name = cat("backbone.features.", place);
    if (place == 5 || place == 10) x = nn.graph.node(name + ".pool", halve, {x});
    if (place == 17) x = nn.graph.node(name + ".pool", halve_rounding_up, {x});
    x = conv_relu(nn, name, x);
  }
  ValueIds maps = {rescaled(nn, x)};

  x = nn.graph.node("backbone.extra.0.0", halve, {x});
  for (const int place : {1, 3, 5}) x = conv_relu(nn, cat("backbone.extra.0.", place), x);
  x = nn.graph.node("backbone.extra.0.7.0", MaxPool{3, {.pad = 1}}, {x});
  x = conv_relu(nn, "backbone.extra.0.7.1", x, {.dilation = 6});
  x = maps.emplace_back(conv_relu(nn, "backbone.extra.0.7.3", x));

  const int blocks = nn.weights.count("backbone.extra");
  for (int block = 1; block < blocks; ++block) {
    x = conv_relu(nn, cat("backbone.extra.", block, ".0"), x);
    const std::string name = cat("backbone.extra.", block, ".2");
    const Conv op{block <= kLastHalvingBlock ? Window{.stride = 2, .pad = 1} : Window{}};
    x = nn.graph.node(name, op,
                      {x, nn.parameter(name + ".weight", 4), nn.parameter(name + ".bias", 1)});
    x = maps.emplace_back(nn.activate(name, x));
  }
  return maps;
}

ValueIds build_mobilenet_maps(Layers& nn, ValueId images) {
  ValueIds expansions;
  const Backbone body = build_mobilenet_v3(nn, "backbone.body.", images, &expansions);
  require(std::ssize(expansions) >= kSplitBlock, "some of the MobileNet's blocks are missing");
  ValueIds maps = {expansions[kSplitBlock - 1], body.stages.back().value};
  const int blocks = nn.weights.count("backbone.extra");
  for (int block = 0; block < blocks; ++block) {
    ValueId x = maps.back();
    for (int layer = 0; layer < 3; ++layer)
      x = conv_relu6(nn, cat("backbone.extra.", block, '.', layer), x, layer == 1 ? 2 : 1);
    maps.push_back(x);
  }
  return maps;
}

}  // namespace boxcar::ssd
