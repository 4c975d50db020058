#include "engine/formats/published_weights.h"

#include <array>

#include "engine/formats/digest.h"
#include "engine/models/coco_labels.h"

namespace boxcar {

void PublishedWeights::describe(Settings& settings) const {
  settings.set("architecture", Datum::string(std::string(builder)), Source::kFound);
  settings.set("labels", Datum::strings(coco_labels()), Source::kFound);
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
  if (classes == weights.end() || classes->second.type.elements() != std::ssize(coco_labels())) {
    return nullptr;
  }
  const std::string hash = sha256(file);
  for (const PublishedWeights& published : published_weights()) {
    if (hash.starts_with(published.sha256_prefix)) return &published;
  }
  return nullptr;
}

}  // namespace boxcar
