#include "engine/models/families/detectron2/details.h"

#include "engine/models/families/detectron2/layers.h"
#include "engine/models/families/detectron2/settings.h"

namespace boxcar::detectron2 {
namespace {

constexpr const char* kMaskUpsampling = "roi_heads.mask_head.deconv";
constexpr const char* kKeypointPredictor = "roi_heads.keypoint_head.score_lowres";

/// Without a config.yaml, only the weights show these.
void refuse_other_mask_heads(const Weights& weights) {
  for (const std::string& name : weights.names()) {
    if (!name.starts_with("roi_heads.mask_")) continue;
    if (name.find("point_head.") != std::string::npos)
      fail(Code::kUnsupported, "Boxcar does not run PointRend's mask head", or_without("mask"));
    if (lacks_statistics(weights, name)) {
      fail(Code::kUnsupported, "Boxcar does not run a mask head with group norm or layer norm",
           or_without("mask"));
    }
  }
}

/// The head's pooler, and its convolutions `stem`1 and on, each with a ReLU.
ValueId features(Layers& nn, SettingsReader& settings, Survivors& survivors,
                 const std::string& head, const std::string& stem,
                 const std::vector<Level>& levels) {
  // A config has one list of levels for every head.
  settings.fall_back(head + "_featmap_names",
                     settings.read("featmap_names", {}, [](const Datum& v) { return v; }));
  const std::vector<FeatureMap> maps = read_pooled_levels(settings, levels, head + "_");
  const int size = read_pooler_resolution(settings, head);
  ValueId x = survivors.pool(cat("roi_heads.", head, "_pooler"),
                             read_pooler(settings, maps, size, head + "_"), maps);
  for (const std::string& name : numbered(nn.weights, cat("roi_heads.", head, "_head.", stem), 1))
    x = nn.activate(name, conv2d(nn, name, x));
  return x;
}

ValueId masks(Layers& nn, SettingsReader& settings, const std::vector<Level>& levels,
              const ValueIds& detections, int64_t classes) {
  const std::string predictor = "roi_heads.mask_head.predictor";
  const bool class_agnostic = nn.weights.shape(predictor + ".weight", 4)[0] == 1;
  Survivors survivors(nn, detections);
  const ValueId x = features(nn, settings, survivors, "mask", "mask_fcn", levels);
  return survivors.masks(x, kMaskUpsampling, predictor, class_agnostic ? 1 : classes);
}

ValueId keypoints(Layers& nn, SettingsReader& settings, const std::vector<Level>& levels,
                  const ValueIds& detections) {
  Survivors survivors(nn, detections);
  const ValueId x = features(nn, settings, survivors, "keypoint", "conv_fcn", levels);
  return survivors.keypoints(x, kKeypointPredictor, {.gives_probability = true});
}

}  // namespace

DetailSpec find_details(Layers& nn, SettingsReader& settings, std::vector<std::string>& warnings) {
  DetailSpec details;
  if (serves_head(nn, settings, "mask", warnings)) {
    refuse_other_mask_heads(nn.weights);
    expect_upsampling(nn.weights, "mask", kMaskUpsampling, 2);
    details.masks = MaskKind::kDetectron2;
  }
  if (serves_head(nn, settings, "keypoint", warnings)) {
    details.keypoints = expect_upsampling(nn.weights, "keypoint", kKeypointPredictor, 4);
    details.keypoint_threshold = 0.05F;  // As in detectron2's Visualizer.
  }
  if (nn.weights.discard("sem_seg_head.")) {
    warnings.emplace_back(
        "the model also predicts a semantic segmentation; Boxcar serves its instances only");
  }
  return details;
}

RcnnHeads detail_heads() { return {masks, keypoints}; }

}  // namespace boxcar::detectron2
