#include "engine/formats/pytorch/modules.h"
#include "engine/models/families/retinanet/retinanet.h"
#include "engine/models/parts/pickled/torchvision_layers.h"
#include "engine/models/parts/pickled/torchvision_reader.h"

namespace boxcar::retinanet {
namespace {

/// `groups` is null unless the model's towers have group norm.
void expect_tower(const PickledLayer& tower, const Datum* groups) {
  tower.expect({"Sequential"});
  for (const PickledLayer& block : tower.steps()) {
    if (groups == nullptr) {
      block.expect_conv_norm("ReLU");
      continue;
    }
    block.expect({"Conv2dNormActivation"});
    block.expect_steps({"0", "1", "2"});
    block["0"].expect_conv();
    expect_group_norm(block["1"], groups->as_number());
    block["2"].expect({"ReLU"});
  }
}

void expect_stock_layers(const PickledLayer& model, const Settings& found) {
  model.expect({"RetinaNet"});
  model["transform"].expect({"GeneralizedRCNNTransform"});
  expect_backbone_with_fpn(model["backbone"], found);
  expect_anchors_as_stated(model["anchor_generator"], found);
  expect_box_coder(model.member("box_coder"));

  model["head"].expect({"RetinaNetHead"});
  const PickledLayer classifier = model["head"]["classification_head"];
  classifier.expect({"RetinaNetClassificationHead"});
  expect_tower(classifier["conv"], found.find("head_norm_groups"));
  classifier["cls_logits"].expect_conv();
  const PickledLayer regressor = model["head"]["regression_head"];
  regressor.expect({"RetinaNetRegressionHead"});
  expect_tower(regressor["conv"], found.find("head_norm_groups"));
  regressor["bbox_reg"].expect_conv();

  // Fine-tuning guides replace cls_logits, and the head splits its channels by this attribute.
  const int64_t per_cell = regressor["bbox_reg"].weight_shape()[0] / 4;
  const auto logits = static_cast<double>(classifier["cls_logits"].weight_shape()[0]);
  classifier.expect_value("num_classes", logits / static_cast<double>(per_cell));
}

}  // namespace

void read_pickled(const Pickled& model, TorchFile& file, const Settings& given,
                  Checkpoint& checkpoint) {
  TorchvisionReader reader(model, file, checkpoint);
  reader.read_transform();
  reader.read_backbone();
  reader.read_anchors(submodule(model, "anchor_generator"));
  const Pickled& groups =
      submodule(model, "head.classification_head.conv.0.1").attribute("num_groups");
  if (!groups.is_none()) reader.copy("head_norm_groups", groups);
  reader.copy("bbox_reg_weights", model.attribute("box_coder").attribute("weights"));
  reader.read_selection();
  expect_stock_layers({model, file, "torchvision's"}, checkpoint.settings);
  reader.require_unread_among(given);
}

}  // namespace boxcar::retinanet
