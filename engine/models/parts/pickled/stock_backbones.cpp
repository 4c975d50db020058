#include "engine/models/parts/pickled/stock_backbones.h"
#include "engine/base/text.h"
#include "engine/models/parts/mobilenet_v3_blocks.h"

namespace boxcar {
namespace {

void expect_stem_pool(const PickledLayer& pool) {
  pool.expect({"MaxPool2d"});
  pool.expect_value("kernel_size", 3);
  pool.expect_value("stride", 2);
  pool.expect_value("padding", 1);
  pool.expect_value("dilation", 1);
  pool.expect_value("ceil_mode", 0);
}

void expect_residual_block(const PickledLayer& block, int stride, int first_dilation,
                           int dilation) {
  block.expect({"Bottleneck", "BasicBlock"});
  const bool bottleneck = block.is({"Bottleneck"});
  for (int i = 1; i <= (bottleneck ? 3 : 2); ++i) {
    const bool strides = i == (bottleneck ? 2 : 1);
    block[cat("conv", i)].expect_conv(strides ? stride : 1, strides      ? first_dilation
                                                            : bottleneck ? 1
                                                                         : dilation);
    block[cat("bn", i)].expect_batch_norm();
    block[block["act1"].exists() ? cat("act", i) : "relu"].expect({"ReLU"});
  }
  if (block["act1"].exists()) {  // timm's runs these if they are there.
    for (const char* slot : {"se", "aa", "drop_block", "drop_path"}) {
      if (!block[slot].is_idle()) block[slot].expect({"nothing"});
    }
  }
  if (!block["downsample"].is_idle()) block["downsample"].expect_conv_norm("", stride);
}

void expect_conv_layer(const PickledLayer& layer, int stride, bool activates) {
  layer.expect({"ResNetConvLayer", "ResNetShortCut"});
  layer["convolution"].expect_conv(stride);
  layer["normalization"].expect_batch_norm();
  if (activates || !layer["activation"].is_idle()) {
    layer["activation"].expect({activates ? "ReLU" : "nothing"});
  }
}

}  // namespace

void expect_squeeze_excite(const PickledLayer& gate) {
  gate.expect({"SqueezeExcitation"});
  gate["fc1"].expect_conv();
  gate["fc2"].expect_conv();
  if (!gate["avgpool"].exists()) return gate["relu"].expect({"ReLU"});  // Before torchvision 0.11.
  gate["avgpool"].expect({"AdaptiveAvgPool2d"});
  gate["avgpool"].expect_value("output_size", 1);
  gate["activation"].expect({"ReLU"});
  gate["scale_activation"].expect({"Hardsigmoid"});
}

void expect_inverted_residual(const PickledLayer& module, int block) {
  using namespace mobilenet_v3;
  module.expect({"InvertedResidual"});
  const PickledLayer parts = module["block"];
  parts.expect({"Sequential"});
  const char* activation = block >= kFirstHardSwishBlock ? "Hardswish" : "ReLU";
  std::vector<std::string> names;
  const auto next = [&] { return parts[names.emplace_back(cat(names.size()))]; };
  if (block > 1) next().expect_conv_norm(activation);
  next().expect_conv_norm(activation, stride_of(block));
  if (has_squeeze_excite(block)) expect_squeeze_excite(next());
  next().expect_conv_norm("");
  parts.expect_steps(names);

  const Shape first = parts["0"]["0"].weight_shape();
  const bool same = stride_of(block) == 1 &&
                    first[block > 1 ? 1 : 0] == parts[names.back()]["0"].weight_shape()[0];
  module.expect_value("use_res_connect", same ? 1 : 0);
}

void expect_stock_resnet(const PickledLayer& body, const std::vector<bool>& dilated) {
  body.expect({"IntermediateLayerGetter", "FeatureListNet"});
  std::vector<std::string> names = {"conv1", "bn1", body["act1"].exists() ? "act1" : "relu",
                                    "maxpool"};
  body["conv1"].expect_conv(2);
  body["bn1"].expect_batch_norm();
  body[names[2]].expect({"ReLU"});
  expect_stem_pool(body["maxpool"]);

  int dilation = 1;
  for (int layer = 1; layer <= 4 && body[cat("layer", layer)].exists(); ++layer) {
    const PickledLayer stage = body[names.emplace_back(cat("layer", layer))];
    stage.expect({"Sequential"});
    const bool dilates = layer > 1 && dilated[layer - 2];
    int stride = layer > 1 && !dilates ? 2 : 1;
    int first_dilation = dilation;
    if (dilates) dilation *= 2;
    for (const PickledLayer& block : stage.steps()) {
      expect_residual_block(block, stride, first_dilation, dilation);
      stride = 1;
      first_dilation = dilation;
    }
  }
  body.expect_steps(names);
}

void expect_stock_transformers_resnet(const PickledLayer& body, const Settings& found) {
  body["embedder"].expect({"ResNetEmbeddings"});
  expect_conv_layer(body["embedder"]["embedder"], 2, true);
  expect_stem_pool(body["embedder"]["pooler"]);
  body["encoder"].expect({"ResNetEncoder"});

  const bool stride_in_1x1 = found.find("downsample_in_bottleneck")->as_bool();
  int stride = found.find("downsample_in_first_stage")->as_bool() ? 2 : 1;
  for (const PickledLayer& stage : body["encoder"]["stages"].children()) {
    stage.expect({"ResNetStage"});
    for (const PickledLayer& block : stage["layers"].steps()) {
      block.expect({"ResNetBottleNeckLayer", "ResNetBasicLayer"});
      const std::vector<PickledLayer> layers = block["layer"].steps();
      const size_t strided = layers.size() == 3 && !stride_in_1x1 ? 1 : 0;
      for (size_t i = 0; i < layers.size(); ++i) {
        expect_conv_layer(layers[i], i == strided ? stride : 1, i + 1 < layers.size());
      }
      if (!block["shortcut"].is_idle()) expect_conv_layer(block["shortcut"], stride, false);
      block["activation"].expect({"ReLU"});
      stride = 1;
    }
    stride = 2;
  }
}

void expect_stock_mobilenet(const PickledLayer& body) {
  using namespace mobilenet_v3;
  body.expect({"IntermediateLayerGetter"});
  std::vector<std::string> names;
  for (int block = 0; block <= kBlocks + 1 && body[cat(block)].exists(); ++block) {
    const PickledLayer module = body[names.emplace_back(cat(block))];
    const bool plain = block == 0 || block > kBlocks;
    if (plain) {
      module.expect_conv_norm("Hardswish", block == 0 ? 2 : 1);
    } else {
      expect_inverted_residual(module, block);
    }
    const bool returned = !body.object().attribute("return_layers")[names.back()].is_none();
    if (returned && !plain && stride_of(block) == 1) module.refuse("it feeds the pyramid");
  }
  body.expect_steps(names);
}

}  // namespace boxcar
