#include "engine/models/families/detectron2/detectron2.h"

#include "engine/models/parts/rcnn_details.h"

namespace boxcar::detectron2 {
namespace {

/// Its state dict would be served by the stock network, whatever its layers and attributes are.
void refuse_pickled(const Pickled& /*model*/, TorchFile& /*file*/, const Settings& /*given*/,
                    Checkpoint& /*checkpoint*/) {
  fail(Code::kUnsupported,
       "it is a whole pickled detectron2 model, whose layers and settings Boxcar cannot check; in "
       "Python, call boxcar.save(DefaultPredictor(cfg), folder), which checks them, or save "
       "model.state_dict() and put the model's config.yaml beside it");
}

}  // namespace

Family family() {
  return {
      .name = "detectron2's Faster R-CNN",
      .evidence = {"proposal_generator.rpn_head"},
      .settings = with_head_settings(
          {"do_resize",        "size_divisible",         "downsample_in_bottleneck",
           "fpn_fuse_type",    "anchor_sizes",           "aspect_ratios",
           "anchor_offset",    "rpn_in_features",        "rpn_bbox_reg_weights",
           "rpn_min_box_size", "rpn_pre_nms_top_n_test", "rpn_post_nms_top_n_test",
           "rpn_nms_thresh",   "featmap_names",          "pooler_type",
           "sampling_ratio",   "canonical_scale",        "canonical_level",
           "bbox_reg_weights", "use_sigmoid_ce",         "box_nms_thresh"},
          {"pooler_type"}),
      .background_label = BackgroundLabel::kLeftOut,
      .build = build,
      .pickled_modules = {"proposal_generator", "roi_heads"},
      .read_pickled = refuse_pickled,
      .read_config_files = read_config_files,
  };
}

}  // namespace boxcar::detectron2
