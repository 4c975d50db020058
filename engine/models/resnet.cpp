#include "engine/models/resnet.h"

namespace boxcar {
namespace {

struct Block {
  bool bottleneck;
  bool stride_in_1x1;
  int stride;
  int first_dilation;
  int dilation;
};

ValueId conv_bn(Layers& nn, const std::string& block, int index, ValueId x, int stride = 1,
                int dilation = 1) {
  x = nn.conv(cat(block, "conv", index), x, {stride, dilation, /*before_norm=*/true});
  return nn.batch_norm(cat(block, "bn", index), x);
}

ValueId residual_block(Layers& nn, const std::string& name, ValueId input, const Block& block) {
  const std::string relu = name + "relu";
  ValueId x = input;
  if (block.bottleneck) {
    x = nn.activate(relu, conv_bn(nn, name, 1, x, block.stride_in_1x1 ? block.stride : 1));
    x = conv_bn(nn, name, 2, x, block.stride_in_1x1 ? 1 : block.stride, block.first_dilation);
    x = conv_bn(nn, name, 3, nn.activate(relu, x));
  } else {
    x = nn.activate(relu, conv_bn(nn, name, 1, x, block.stride, block.first_dilation));
    x = conv_bn(nn, name, 2, x, 1, block.dilation);
  }
  if (block.stride != 1 || nn.graph.shape(x)[1] != nn.graph.shape(input)[1]) {
    input = nn.conv(name + "downsample.0", input, {block.stride, 1, /*before_norm=*/true});
    input = nn.batch_norm(name + "downsample.1", input);
  }
  return nn.activate(relu, nn.add(name + "add", x, input));
}

/// torchvision's name for the network.
std::string name_of(const Weights& weights, const std::string& prefix, bool bottleneck) {
  int depth = 2;
  for (int layer = 1; layer <= 4; ++layer) {
    const int blocks = weights.count(cat(prefix, "layer", layer));
    if (blocks == 0) return "resnet";  // Cut short, so its depth is unknown.
    depth += blocks * (bottleneck ? 3 : 2);
  }
  const Shape middle = weights.shape(prefix + "layer1.0.conv2.weight", 4);
  if (middle[1] < middle[0])
    return cat("resnext", depth, '_', middle[0] / middle[1], 'x', middle[1], 'd');
  return bottleneck && middle[0] == 128 ? cat("wide_resnet", depth, "_2") : cat("resnet", depth);
}

}  // namespace

Backbone build_resnet(Layers& nn, const std::string& prefix, ValueId images,
                      const ResNetOptions& options) {
  const bool bottleneck = nn.weights.has_prefix(prefix + "layer1.0.conv3.") ||
                          nn.weights.has_prefix(prefix + "layer1.0.bn3.");
  Backbone backbone{name_of(nn.weights, prefix, bottleneck)};

  ValueId x = nn.activate(prefix + "relu", conv_bn(nn, prefix, 1, images, 2));
  x = nn.graph.node(prefix + "maxpool", MaxPool{3, {.stride = 2, .pad = 1}}, {x});
  int total_stride = 4;
  int dilation = 1;
  for (int layer = 1; layer <= 4; ++layer) {
    const int blocks = nn.weights.count(cat(prefix, "layer", layer));
    if (blocks == 0 && layer > 1) break;
    const bool dilated = layer > 1 && options.dilated[layer - 2];
    const int stride = !dilated && (layer > 1 || options.stride_in_layer1) ? 2 : 1;
    Block block{bottleneck, options.stride_in_1x1, stride, dilation,
                dilated ? 2 * dilation : dilation};
    for (int index = 0; index < std::max(blocks, 1); ++index) {
      x = residual_block(nn, cat(prefix, "layer", layer, '.', index, '.'), x, block);
      block.stride = 1;
      block.first_dilation = block.dilation;
    }
    dilation = block.dilation;
    total_stride *= stride;
    backbone.stages.push_back({x, total_stride});
  }
  return backbone;
}

}  // namespace boxcar
