#include "engine/formats/published_weights.h"

#include <array>

#include "engine/formats/digest.h"
#include "engine/models/coco_labels.h"

namespace boxcar {
namespace {

/// Each is under the builder of the Faster R-CNN inside it, which is what Boxcar serves.
constexpr std::array<PublishedWeights, 4> kWithOtherHeads = {{
    {"fasterrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn_coco-bf2d0c1e.pth", "bf2d0c1e", 0},
    {"fasterrcnn_resnet50_fpn_v2", "maskrcnn_resnet50_fpn_v2_coco-73cbd019.pth", "73cbd019", 1e-5},
    {"fasterrcnn_resnet50_fpn", "keypointrcnn_resnet50_fpn_coco-fc266e95.pth", "fc266e95", 0, true},
    {"fasterrcnn_resnet50_fpn", "keypointrcnn_resnet50_fpn_coco-9f466800.pth", "9f466800", 1e-5,
     true},
}};

}  // namespace

void PublishedWeights::describe(Settings& settings) const {
  settings.set("architecture", Datum::string(std::string(builder)), Source::kFound);
  settings.set(
      "labels",
      people_only ? Datum::strings({"no person", "person"}) : Datum::strings(coco_labels()),
      Source::kFound);
  settings.set("batch_norm_eps", Datum::number(batch_norm_eps), Source::kFound);
}

std::span<const PublishedWeights> published_weights() {
  // The first was trained before torchvision's frozen batch norm had an epsilon.
  static constexpr std::array<PublishedWeights, 4> kFiles = {{
      {"fasterrcnn_resnet50_fpn", "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth", "258fb6c6", 0},
      {"fasterrcnn_resnet50_fpn_v2", "fasterrcnn_resnet50_fpn_v2_coco-dd69338a.pth", "dd69338a",
       1e-5},
      {"fasterrcnn_mobilenet_v3_large_fpn", "fasterrcnn_mobilenet_v3_large_fpn-fb6a3cc7.pth",
       "fb6a3cc7", 1e-5},
      {"fasterrcnn_mobilenet_v3_large_320_fpn",
       "fasterrcnn_mobilenet_v3_large_320_fpn-907ea3f9.pth", "907ea3f9", 1e-5},
  }};
  return kFiles;
}

const PublishedWeights* identify_published(const InputFile& file, const NamedTensors& weights) {
  const auto classes = weights.find("roi_heads.box_predictor.cls_score.bias");
  if (classes == weights.end()) return nullptr;
  if (classes->second.type.elements() != std::ssize(coco_labels()) &&
      !weights.contains("roi_heads.keypoint_predictor.kps_score_lowres.bias")) {
    return nullptr;
  }
  const std::string hash = sha256(file);
  for (const auto files :
       {published_weights(), std::span<const PublishedWeights>(kWithOtherHeads)}) {
    for (const PublishedWeights& published : files) {
      if (hash.starts_with(published.sha256_prefix)) return &published;
    }
  }
  return nullptr;
}

}  // namespace boxcar
