#include "engine/models/families/faster_rcnn/details.h"

#include "engine/models/families/faster_rcnn/settings.h"
#include "engine/models/parts/rcnn_heads.h"

namespace boxcar::faster_rcnn {
namespace {

constexpr const char* kMaskUpsampling = "roi_heads.mask_predictor.conv5_mask";
constexpr const char* kKeypointPredictor = "roi_heads.keypoint_predictor.kps_score_lowres";

ValueId roi_pool(Survivors& survivors, SettingsReader& settings, const std::string& head,
                 const std::vector<Level>& levels) {
  const std::vector<FeatureMap> maps = read_pooled_levels(settings, levels, head + "_");
  const int size = read_pooler_resolution(settings, head);
  return survivors.pool(cat("roi_heads.", head, "_roi_pool"),
                        read_roi_align(settings, maps, size, head + "_"), maps);
}

/// MaskRCNNHeads, then MaskRCNNPredictor.
ValueId masks(Layers& nn, SettingsReader& settings, const std::vector<Level>& levels,
              const ValueIds& detections, int64_t classes) {
  Survivors survivors(nn, detections);
  ValueId x = roi_pool(survivors, settings, "mask", levels);
  const int dilation = settings.integer("mask_dilation", 1, 1, 64);
  const int depth = nn.weights.count("roi_heads.mask_head");
  for (int i = 0; i < depth; ++i)
    x = nn.conv_norm(cat("roi_heads.mask_head.", i), x, Activation::kRelu, {.dilation = dilation});
  return survivors.masks(x, kMaskUpsampling, "roi_heads.mask_predictor.mask_fcn_logits", classes);
}

/// KeypointRCNNHeads, in which every second module is a ReLU, then KeypointRCNNPredictor.
ValueId keypoints(Layers& nn, SettingsReader& settings, const std::vector<Level>& levels,
                  const ValueIds& detections) {
  Survivors survivors(nn, detections);
  ValueId x = roi_pool(survivors, settings, "keypoint", levels);
  const int modules = nn.weights.count("roi_heads.keypoint_head");
  for (int i = 0; i < modules; i += 2) {
    const std::string name = cat("roi_heads.keypoint_head.", i);
    x = nn.activate(name, nn.conv(name, x));
  }
  return survivors.keypoints(x, kKeypointPredictor, {});
}

}  // namespace

DetailSpec find_details(Layers& nn, SettingsReader& settings, std::vector<std::string>& warnings) {
  DetailSpec details;
  if (serves_head(nn, settings, "mask", warnings)) {
    expect_upsampling(nn.weights, "mask", kMaskUpsampling, 2);
    details.masks = MaskKind::kTorchvision;
  }
  if (serves_head(nn, settings, "keypoint", warnings)) {
    details.keypoints = expect_upsampling(nn.weights, "keypoint", kKeypointPredictor, 4);
    details.keypoint_threshold = 2;  // A logit.
  }
  return details;
}

RcnnHeads detail_heads() { return {masks, keypoints}; }

}  // namespace boxcar::faster_rcnn
