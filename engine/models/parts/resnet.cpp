#include "engine/models/parts/resnet.h"

namespace boxcar {
namespace {

/// A convolution and its batch norm.
struct ConvBn {
  std::string conv;
  std::string norm;
};

struct Names {
  std::string prefix;
  bool detectron2;

  std::string stem() const { return detectron2 ? prefix + "stem." : prefix; }
  std::string stage(int layer) const {
    return detectron2 ? cat(prefix, "res", layer + 1) : cat(prefix, "layer", layer);
  }
  ConvBn numbered(const std::string& block, int index) const {
    const std::string conv = cat(block, "conv", index);
    return {conv, detectron2 ? conv + ".norm" : cat(block, "bn", index)};
  }
  ConvBn shortcut(const std::string& block) const {
    if (detectron2) return {block + "shortcut", block + "shortcut.norm"};
    return {block + "downsample.0", block + "downsample.1"};
  }
};

struct Block {
  bool bottleneck;
  bool stride_in_1x1;
  int stride;
  int first_dilation;
  int dilation;
};

ValueId conv_bn(Layers& nn, const ConvBn& layer, ValueId x, int stride = 1, int dilation = 1) {
  return nn.batch_norm(layer.norm,
                       nn.conv(layer.conv, x, {stride, dilation, /*before_norm=*/true}));
}

ValueId residual_block(Layers& nn, const Names& names, const std::string& name, ValueId input,
                       const Block& block) {
  const std::string relu = name + "relu";
  const auto conv = [&](int index) { return names.numbered(name, index); };
  ValueId x = input;
  if (block.bottleneck) {
    x = nn.activate(relu, conv_bn(nn, conv(1), x, block.stride_in_1x1 ? block.stride : 1));
    x = conv_bn(nn, conv(2), x, block.stride_in_1x1 ? 1 : block.stride, block.first_dilation);
    x = conv_bn(nn, conv(3), nn.activate(relu, x));
  } else {
    x = nn.activate(relu, conv_bn(nn, conv(1), x, block.stride, block.first_dilation));
    x = conv_bn(nn, conv(2), x, 1, block.dilation);
  }
  if (block.stride != 1 || nn.graph.shape(x)[1] != nn.graph.shape(input)[1]) {
    input = conv_bn(nn, names.shortcut(name), input, block.stride);
  }
  return nn.activate(relu, nn.add(name + "add", x, input));
}

/// torchvision's name for the network.
std::string name_of(const Weights& weights, const Names& names, bool bottleneck) {
  int depth = 2;
  for (int layer = 1; layer <= 4; ++layer) {
    const int blocks = weights.count(names.stage(layer));
    if (blocks == 0) return "resnet";  // Cut short, so its depth is unknown.
    depth += blocks * (bottleneck ? 3 : 2);
  }
  const Shape middle = weights.shape(names.stage(1) + ".0.conv2.weight", 4);
  if (middle[1] < middle[0])
    return cat("resnext", depth, '_', middle[0] / middle[1], 'x', middle[1], 'd');
  return bottleneck && middle[0] == 128 ? cat("wide_resnet", depth, "_2") : cat("resnet", depth);
}

}  // namespace

Backbone build_resnet(Layers& nn, const std::string& prefix, ValueId images,
                      const ResNetOptions& options) {
  const Names names{prefix, options.names == ResNetNames::kDetectron2};
  const ConvBn third = names.numbered(names.stage(1) + ".0.", 3);
  const bool bottleneck =
      nn.weights.has_prefix(third.conv + ".") || nn.weights.has_prefix(third.norm + ".");
  Backbone backbone{name_of(nn.weights, names, bottleneck)};

  const std::string stem = names.stem();
  ValueId x = nn.activate(stem + "relu", conv_bn(nn, names.numbered(stem, 1), images, 2));
  x = nn.graph.node(stem + "maxpool", MaxPool{3, {.stride = 2, .pad = 1}}, {x});
  int total_stride = 4;
  int dilation = 1;
  for (int layer = 1; layer <= 4; ++layer) {
    const int blocks = nn.weights.count(names.stage(layer));
    if (blocks == 0 && layer > 1) break;
    const bool dilated = layer > 1 && options.dilated[layer - 2];
    const int stride = !dilated && (layer > 1 || options.stride_in_layer1) ? 2 : 1;
    Block block{bottleneck, options.stride_in_1x1, stride, dilation,
                dilated ? 2 * dilation : dilation};
    for (int index = 0; index < std::max(blocks, 1); ++index) {
      x = residual_block(nn, names, cat(names.stage(layer), '.', index, '.'), x, block);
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
