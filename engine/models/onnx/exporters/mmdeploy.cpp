// mmdeploy gives `dets` and `labels` for all of MMDetection. How an image is prepared differs by
// model, and is in the pipeline.json beside the graph.

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {

std::optional<Finding> recognise_mmdeploy(const Export& file) {
  const Export::Output* dets = file.output("dets");
  const Export::Output* labels = file.output("labels");
  if (dets == nullptr || labels == nullptr || dets->shape.size() != 3 ||
      labels->shape.size() != 2 || (dets->shape[2] != 5 && dets->shape[2] != kAny)) {
    return std::nullopt;
  }
  return Finding{
      "mmdeploy", "custom", {columns({{"dets", {"box", "score"}}, {"labels", {"label"}}})}};
}

}  // namespace boxcar
