#include "engine/formats/pytorch/modules.h"
#include "engine/models/families/ssd/ssd.h"
#include "engine/models/parts/mobilenet_v3_blocks.h"
#include "engine/models/parts/pickled/stock_backbones.h"
#include "engine/models/parts/pickled/torchvision_layers.h"
#include "engine/models/parts/pickled/torchvision_reader.h"

namespace boxcar::ssd {
namespace {

void expect_sequence_of(const PickledLayer& sequence, size_t steps) {
  std::vector<std::string> names;
  names.reserve(steps);
  while (names.size() < steps) names.push_back(cat(names.size()));
  sequence.expect({"Sequential"});
  sequence.expect_steps(names);
}

void expect_pool(const PickledLayer& pool, int kernel, bool rounds_up = false) {
  pool.expect({"MaxPool2d"});
  pool.expect_value("kernel_size", kernel);
  pool.expect_value("stride", kernel == 2 ? 2 : 1);
  pool.expect_value("padding", kernel == 2 ? 0 : 1);
  pool.expect_value("dilation", 1);
  pool.expect_value("ceil_mode", rounds_up ? 1 : 0);
}

void expect_conv_relu(const PickledLayer& sequence, int place, int stride = 1, int dilation = 1) {
  sequence[cat(place)].expect_conv(stride, dilation);
  sequence[cat(place + 1)].expect({"ReLU"});
}

void expect_vgg(const PickledLayer& backbone) {
  const PickledLayer features = backbone["features"];
  expect_sequence_of(features, 23);
  for (const int place : {0, 2, 5, 7, 10, 12, 14, 17, 19, 21}) expect_conv_relu(features, place);
  for (const int place : {4, 9, 16}) expect_pool(features[cat(place)], 2, place == 16);

  const PickledLayer first = backbone["extra"]["0"];
  expect_sequence_of(first, 8);
  expect_pool(first["0"], 2);
  for (const int place : {1, 3, 5}) expect_conv_relu(first, place);
  expect_sequence_of(first["7"], 5);
  expect_pool(first["7"]["0"], 3);
  expect_conv_relu(first["7"], 1, 1, 6);
  expect_conv_relu(first["7"], 3);

  for (int index = 1; backbone["extra"][cat(index)].exists(); ++index) {
    const PickledLayer block = backbone["extra"][cat(index)];
    const bool halves = index <= kLastHalvingBlock;
    expect_sequence_of(block, 4);
    expect_conv_relu(block, 0);
    block["2"].expect({"Conv2d"});
    block["2"].expect_value("stride", halves ? 2 : 1);
    block["2"].expect_value("padding", halves ? 1 : 0);
    block["2"].expect_value("dilation", 1);
    block["3"].expect({"ReLU"});
  }
}

void expect_mobilenet(const PickledLayer& backbone) {
  const PickledLayer early = backbone["features"]["0"];
  const PickledLayer late = backbone["features"]["1"];
  expect_sequence_of(backbone["features"], 2);
  expect_sequence_of(early, kSplitBlock + 1);
  expect_sequence_of(late, 4);
  early["0"].expect_conv_norm("Hardswish", 2);
  for (int block = 1; block <= mobilenet_v3::kBlocks; ++block) {
    if (block == kSplitBlock) continue;
    expect_inverted_residual(
        block < kSplitBlock ? early[cat(block)] : late[cat(block - kSplitBlock)], block);
  }
  early[cat(kSplitBlock)].expect_conv_norm("Hardswish");
  late["0"].expect_steps({"1", "2", "3"});
  late["0"]["1"].expect_conv_norm("Hardswish", 2);
  expect_squeeze_excite(late["0"]["2"]);
  late["0"]["3"].expect_conv_norm("");
  late["3"].expect_conv_norm("Hardswish");
  for (const PickledLayer& block : backbone["extra"].children()) {
    expect_sequence_of(block, 3);
    for (int i = 0; i < 3; ++i) block[cat(i)].expect_conv_norm("ReLU6", i == 1 ? 2 : 1);
  }
}

void expect_head(const PickledLayer& head) {
  head.expect({"SSDClassificationHead", "SSDRegressionHead", "SSDLiteClassificationHead",
               "SSDLiteRegressionHead"});
  for (const PickledLayer& block : head["module_list"].children()) {
    if (block.is({"Conv2d"})) {
      block.expect_conv();
      continue;
    }
    expect_sequence_of(block, 2);
    block["0"].expect_conv_norm("ReLU6");
    block["1"].expect_conv();
  }
}

void expect_stock_layers(const PickledLayer& model) {
  model.expect({"SSD"});
  model["transform"].expect({"GeneralizedRCNNTransform"});
  model["transform"].expect_value("size_divisible", 1);
  model["anchor_generator"].expect({"DefaultBoxGenerator"});
  expect_box_coder(model.member("box_coder"));
  const PickledLayer backbone = model["backbone"];
  backbone.expect({"SSDFeatureExtractorVGG", "SSDLiteFeatureExtractorMobileNet"});
  (backbone.is({"SSDFeatureExtractorVGG"}) ? expect_vgg : expect_mobilenet)(backbone);
  model["head"].expect({"SSDHead", "SSDLiteHead"});
  expect_head(model["head"]["classification_head"]);
  expect_head(model["head"]["regression_head"]);
}

}  // namespace

void read_pickled(const Pickled& model, TorchFile& file, const Settings& given,
                  Checkpoint& checkpoint) {
  TorchvisionReader reader(model, file, checkpoint);
  for (const char* key : {"fixed_size", "image_mean", "image_std"})
    reader.copy(key, submodule(model, "transform").attribute(key));
  reader.read_backbone();
  reader.read_selection();
  const Pickled& generator = submodule(model, "anchor_generator");
  reader.copy("aspect_ratios", generator.attribute("aspect_ratios"));
  reader.copy("anchor_scales", generator.attribute("scales"));
  reader.copy_or("anchor_steps", generator.attribute("steps"), Datum::string("even"));
  reader.copy("clip_anchors", generator.attribute("clip"));
  reader.copy("bbox_reg_weights", model.attribute("box_coder").attribute("weights"));
  expect_stock_layers({model, file, "torchvision's"});
  reader.require_unread_among(given);
}

}  // namespace boxcar::ssd
