#include "engine/models/families/ssd/ssd.h"

#include "engine/models/parts/mobilenet_v3_blocks.h"
#include "engine/models/parts/weights.h"

namespace boxcar::ssd {
namespace {

/// Puts SSDlite's two halves of MobileNet together again, as "backbone.body".
std::string weight_name(std::string name) {
  const auto moved = [&](const std::string& from, const std::string& to) {
    const std::string start = cat("backbone.features.", from, '.');
    if (name.starts_with(start)) name = replaced(name, start, cat("backbone.body.", to, '.'));
  };
  moved(cat("0.", kSplitBlock), cat(kSplitBlock, ".block.0"));
  moved("1.0", cat(kSplitBlock, ".block"));
  for (int block = 0; block <= mobilenet_v3::kBlocks + 1; ++block) {
    if (block < kSplitBlock) moved(cat("0.", block), cat(block));
    if (block > kSplitBlock) moved(cat("1.", block - kSplitBlock), cat(block));
  }
  return name;
}

}  // namespace

Family family() {
  constexpr int64_t kCocoIds = 91;
  return {
      .name = "torchvision's SSD",
      .evidence = {"head.regression_head.module_list"},
      .weight_name = weight_name,
      .settings = {"aspect_ratios", "anchor_scales", "anchor_steps", "clip_anchors",
                   "bbox_reg_weights", "topk_candidates", "box_nms_thresh"},
      .background_label = BackgroundLabel::kFirst,
      .build = build,
      .pickled_modules = {"anchor_generator", "head.regression_head.module_list"},
      .read_pickled = read_pickled,
      .published = {{"ssd300_vgg16",
                     "ssd300_vgg16_coco-b556d3b4.pth",
                     {"head.classification_head.module_list.0.bias", 4 * kCocoIds}},
                    {"ssdlite320_mobilenet_v3_large",
                     "ssdlite320_mobilenet_v3_large_coco-a79551df.pth",
                     {"head.classification_head.module_list.0.1.bias", 6 * kCocoIds},
                     1e-3}},
  };
}

}  // namespace boxcar::ssd
