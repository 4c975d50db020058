#include "engine/models/families/retinanet/retinanet.h"

#include "engine/models/parts/torchvision_backbone.h"

namespace boxcar::retinanet {
namespace {

// Before torchvision 0.13, a tower was one sequence of convolutions and ReLUs in turn.
std::string weight_name(std::string name) {
  for (const char* tower : {"head.classification_head.conv.", "head.regression_head.conv."}) {
    if (!name.starts_with(tower)) continue;
    for (int layer = 0; layer < 4; ++layer) {
      for (const char* part : {".weight", ".bias"}) {
        if (name == cat(tower, 2 * layer, part)) return cat(tower, layer, ".0", part);
      }
    }
  }
  return pyramid_weight_name(std::move(name));
}

/// Nine anchors for each of COCO's 91 ids.
constexpr PublishedWeights::Telltale kCoco{"head.classification_head.cls_logits.bias", 819};

}  // namespace

Family family() {
  return {
      .name = "torchvision's RetinaNet",
      .evidence = {"head.regression_head.bbox_reg"},
      .counter_evidence = {"head.regression_head.bbox_ctrness"},  // FCOS.
      .weight_name = weight_name,
      .settings = {"size_divisible", "returned_layers", "replace_stride_with_dilation",
                   "head_norm_groups", "anchor_sizes", "aspect_ratios", "bbox_reg_weights",
                   "topk_candidates", "box_nms_thresh"},
      .background_label = BackgroundLabel::kFirst,
      .build = build,
      .pickled_modules = {"anchor_generator", "head.regression_head.bbox_reg"},
      .read_pickled = read_pickled,
      .published = {{"retinanet_resnet50_fpn", "retinanet_resnet50_fpn_coco-eeacb38b.pth", kCoco,
                     0},
                    {"retinanet_resnet50_fpn_v2", "retinanet_resnet50_fpn_v2_coco-5905b1c5.pth",
                     kCoco}},
  };
}

}  // namespace boxcar::retinanet
