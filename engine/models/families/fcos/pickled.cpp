#include "engine/formats/pytorch/modules.h"
#include "engine/models/families/fcos/fcos.h"
#include "engine/models/parts/pickled/torchvision_layers.h"
#include "engine/models/parts/pickled/torchvision_reader.h"

namespace boxcar::fcos {
namespace {

/// `groups` is null unless the model's towers have group norm.
void expect_tower(const PickledLayer& tower, const Datum* groups) {
  tower.expect({"Sequential"});
  const size_t steps = tower.children().size();
  for (size_t first = 0; first < steps; first += 3) {
    tower[cat(first)].expect_conv();
    const PickledLayer norm = tower[cat(first + 1)];
    if (groups == nullptr) {
      norm.expect_batch_norm();
    } else {
      expect_group_norm(norm, groups->as_number());
    }
    tower[cat(first + 2)].expect({"ReLU"});
  }
}

void expect_stock_layers(const PickledLayer& model, const Settings& found) {
  model.expect({"FCOS"});
  model["transform"].expect({"GeneralizedRCNNTransform"});
  expect_backbone_with_fpn(model["backbone"], found);
  expect_anchors_as_stated(model["anchor_generator"], found);
  model.member("box_coder").expect({"BoxLinearCoder"});
  model.member("box_coder").expect_value("normalize_by_size", 1);

  model["head"].expect({"FCOSHead"});
  const PickledLayer classifier = model["head"]["classification_head"];
  classifier.expect({"FCOSClassificationHead"});
  expect_tower(classifier["conv"], found.find("head_norm_groups"));
  classifier["cls_logits"].expect_conv();
  classifier.expect_value("num_classes",
                          static_cast<double>(classifier["cls_logits"].weight_shape()[0]));
  const PickledLayer regressor = model["head"]["regression_head"];
  regressor.expect({"FCOSRegressionHead"});
  expect_tower(regressor["conv"], found.find("head_norm_groups"));
  regressor["bbox_reg"].expect_conv();
  regressor["bbox_ctrness"].expect_conv();
}

}  // namespace

void read_pickled(const Pickled& model, TorchFile& file, const Settings& given,
                  Checkpoint& checkpoint) {
  TorchvisionReader reader(model, file, checkpoint);
  reader.read_transform();
  reader.read_backbone();
  reader.read_anchors(submodule(model, "anchor_generator"));
  reader.read_selection();
  const Pickled& groups =
      submodule(model, "head.classification_head.conv.1").attribute("num_groups");
  if (!groups.is_none()) reader.copy("head_norm_groups", groups);
  expect_stock_layers({model, file, "torchvision's"}, checkpoint.settings);
  reader.require_unread_among(given);
}

}  // namespace boxcar::fcos
