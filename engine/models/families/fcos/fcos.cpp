#include "engine/models/families/fcos/fcos.h"

#include <charconv>

#include "engine/models/parts/torchvision_backbone.h"

namespace boxcar::fcos {
namespace {

// A tower is one sequence of a convolution, a norm and a ReLU in turn.
std::string weight_name(std::string name) {
  for (const std::string_view tower :
       {"head.classification_head.conv.", "head.regression_head.conv."}) {
    if (!name.starts_with(tower)) continue;
    uint16_t step = 0;
    const auto [rest, error] = std::from_chars(&name[tower.size()], &name[name.size()], step);
    if (error == std::errc{}) return cat(tower, step / 3, '.', step % 3, rest);
  }
  return pyramid_weight_name(std::move(name));
}

}  // namespace

Family family() {
  return {
      .name = "torchvision's FCOS",
      .evidence = {"head.regression_head.bbox_ctrness"},
      .weight_name = weight_name,
      .settings = {"size_divisible", "returned_layers", "replace_stride_with_dilation",
                   "head_norm_groups", "anchor_sizes", "aspect_ratios", "topk_candidates",
                   "box_nms_thresh"},
      .background_label = BackgroundLabel::kFirst,
      .build = build,
      .pickled_modules = {"anchor_generator", "head.regression_head.bbox_ctrness"},
      .read_pickled = read_pickled,
      .published = {{"fcos_resnet50_fpn",
                     "fcos_resnet50_fpn_coco-99b0c9b7.pth",
                     {"head.classification_head.cls_logits.bias", 91}}},
  };
}

}  // namespace boxcar::fcos
