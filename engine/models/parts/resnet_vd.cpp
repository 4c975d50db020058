#include "engine/models/parts/resnet_vd.h"

namespace boxcar {
namespace {

ValueId conv_bn(Layers& nn, const std::string& name, ValueId x, int stride = 1) {
  x = nn.conv(name + ".convolution", x, {.stride = stride, .before_norm = true});
  return nn.batch_norm(name + ".normalization", x);
}

ValueId shortcut(Layers& nn, const std::string& name, ValueId x, int stride) {
  if (nn.weights.has_prefix(name + ".1.")) {
    const Pool::Axis halved{.kernel = 2, .stride = 2};
    const Pool mean{.kind = Pool::Kind::kMean, .axes = {halved, halved}, .ceil_mode = true};
    return conv_bn(nn, name + ".1", nn.graph.node(name + ".0", mean, {x}));
  }
  return nn.weights.has_prefix(name + ".") ? conv_bn(nn, name, x, stride) : x;
}

/// Of its `convs` convolutions, the one at `strided` takes the stride.
ValueId residual_block(Layers& nn, const std::string& name, ValueId input, int convs, int strided,
                       int stride) {
  ValueId x = input;
  for (int i = 0; i < convs; ++i) {
    x = conv_bn(nn, cat(name, ".layer.", i), x, i == strided ? stride : 1);
    if (i + 1 < convs) x = nn.activate(name, x);
  }
  return nn.activate(name, nn.add(name, x, shortcut(nn, name + ".shortcut", input, stride)));
}

}  // namespace

Backbone build_resnet_vd(Layers& nn, const std::string& prefix, ValueId images,
                         const ResNetOptions& options) {
  ValueId x = images;
  for (int i = 0; i < 3; ++i) {
    const std::string name = cat(prefix, "embedder.embedder.", i);
    x = nn.activate(name, conv_bn(nn, name, x, i == 0 ? 2 : 1));
  }
  x = nn.graph.node(prefix + "embedder.pooler", MaxPool{3, {.stride = 2, .pad = 1}}, {x});

  const std::string stages = prefix + "encoder.stages";
  const int convs = nn.weights.count(stages + ".0.layers.0.layer") > 2 ? 3 : 2;
  const int strided = convs == 3 && !options.stride_in_1x1 ? 1 : 0;
  const int count = nn.weights.count(stages);
  Backbone backbone;
  backbone.stages.reserve(count);
  int depth = 2;
  int total_stride = 4;
  for (int stage = 0; stage < count; ++stage) {
    const std::string layers = cat(stages, '.', stage, ".layers");
    const int blocks = std::max(nn.weights.count(layers), 1);
    const int stride = stage > 0 || options.stride_in_layer1 ? 2 : 1;
    for (int i = 0; i < blocks; ++i)
      x = residual_block(nn, cat(layers, '.', i), x, convs, strided, i == 0 ? stride : 1);
    depth += blocks * convs;
    total_stride *= stride;
    backbone.stages.push_back({x, total_stride});
  }
  backbone.name = cat("resnet", depth, "vd");
  return backbone;
}

}  // namespace boxcar
