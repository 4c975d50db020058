#include "engine/models/families/faster_rcnn/faster_rcnn.h"

#include "engine/models/parts/rcnn_details.h"
#include "engine/models/parts/torchvision_backbone.h"

namespace boxcar::faster_rcnn {
namespace {

// Before torchvision 0.13, these convolutions stood alone and not in a sequence.
std::string weight_name(std::string name) {
  if (name == "rpn.head.conv.weight" || name == "rpn.head.conv.bias")
    name.insert(name.rfind('.'), ".0.0");
  for (int layer = 1; layer <= 64 && name.find(".mask_fcn") != std::string::npos; ++layer) {
    name = replaced(std::move(name), cat("roi_heads.mask_head.mask_fcn", layer, '.'),
                    cat("roi_heads.mask_head.", layer - 1, ".0."));
  }
  return pyramid_weight_name(std::move(name));
}

/// Those with an epsilon of 0 were trained before torchvision's frozen batch norm had one.
std::vector<PublishedWeights> published() {
  constexpr PublishedWeights::Telltale kCoco{"roi_heads.box_predictor.cls_score.bias", 91};
  constexpr PublishedWeights::Telltale kPeople{"roi_heads.keypoint_predictor.kps_score_lowres.bias",
                                               17};
  return {
      {"fasterrcnn_resnet50_fpn", "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth", kCoco, 0},
      {"fasterrcnn_resnet50_fpn_v2", "fasterrcnn_resnet50_fpn_v2_coco-dd69338a.pth", kCoco},
      {"fasterrcnn_mobilenet_v3_large_fpn", "fasterrcnn_mobilenet_v3_large_fpn-fb6a3cc7.pth",
       kCoco},
      {"fasterrcnn_mobilenet_v3_large_320_fpn",
       "fasterrcnn_mobilenet_v3_large_320_fpn-907ea3f9.pth", kCoco},
      {"maskrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn_coco-bf2d0c1e.pth", kCoco, 0},
      {"maskrcnn_resnet50_fpn_v2", "maskrcnn_resnet50_fpn_v2_coco-73cbd019.pth", kCoco},
      {"keypointrcnn_resnet50_fpn", "keypointrcnn_resnet50_fpn_coco-fc266e95.pth", kPeople, 0,
       true},
      {"keypointrcnn_resnet50_fpn", "keypointrcnn_resnet50_fpn_coco-9f466800.pth", kPeople, 1e-5,
       true},
  };
}

}  // namespace

Family family() {
  return {
      .name = "torchvision's Faster R-CNN",
      .evidence = {"rpn.head"},
      .weight_name = weight_name,
      .settings = with_head_settings(
          {"size_divisible", "returned_layers", "replace_stride_with_dilation", "anchor_sizes",
           "aspect_ratios", "rpn_pre_nms_top_n_test", "rpn_post_nms_top_n_test", "rpn_nms_thresh",
           "rpn_score_thresh", "featmap_names", "sampling_ratio", "canonical_scale",
           "canonical_level", "bbox_reg_weights", "box_nms_thresh", "mask_dilation"}),
      .background_label = BackgroundLabel::kFirst,
      .build = build,
      .takes_onnx_backbone = true,
      .pickled_modules = {"rpn", "roi_heads"},
      .read_pickled = read_pickled,
      .published = published(),
  };
}

}  // namespace boxcar::faster_rcnn
