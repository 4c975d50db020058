// torchvision's detectors normalise and resize the image in the graph, and end in an NMS whose
// results have no axis for the batch. A loop over those pastes masks, or finds keypoints.

#include <algorithm>

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {
namespace {

/// Their heat maps are a transposed convolution's channels, enlarged.
int64_t count_keypoints(const Export& file) {
  for (const size_t enlarged : file.results_of("Resize")) {
    const size_t maps = file.inputs(enlarged)[0];
    if (file.op(maps) != "ConvTranspose") continue;
    if (const Shape bias = file.shape(file.inputs(maps).back()); bias.size() == 1) return bias[0];
  }
  return 0;
}

}  // namespace

TorchvisionDetails find_torchvision_details(const Export& file) {
  TorchvisionDetails found;
  for (const Export::Output& output : file.outputs()) {
    if (output.dtype != DType::kF32) continue;
    const size_t origin = file.origin(output.value);
    const bool from_loop = file.op(origin) == "Loop";
    if (output.shape.size() == 4 && from_loop && !found.mask_squares) {
      for (const size_t input : file.inputs(origin)) {
        if (file.op(input) == "Pad") found.mask_squares = file.inputs(input)[0];
      }
    }
    if (output.shape.size() == 3 && !found.keypoints) found.keypoints = output.value;
    if (output.shape.size() == 2 && from_loop && !found.keypoint_scores)
      found.keypoint_scores = output.value;
  }
  return found;
}

std::optional<Finding> recognise_torchvision(const Export& file) {
  const auto gives = [&](DType dtype, size_t rank) {
    return std::ranges::any_of(file.outputs(), [&](const Export::Output& output) {
      return output.dtype == dtype && output.shape.size() == rank;
    });
  };
  const InnerSteps& inner = file.images().inner;
  if (!inner.normalises || !inner.resizes || !file.has("NonMaxSuppression") ||
      !gives(DType::kF32, 2) || !gives(DType::kF32, 1) || !gives(DType::kI64, 1)) {
    return std::nullopt;
  }
  Finding finding{"torchvision", "boxes"};
  const TorchvisionDetails found = find_torchvision_details(file);
  std::vector<std::string> details;
  if (found.mask_squares) details.emplace_back("masks");
  if (const int64_t count = count_keypoints(file);
      count > 0 && found.keypoints && found.keypoint_scores) {
    details.emplace_back("keypoints");
    finding.found.emplace_back("keypoint_shape", Datum::numbers({static_cast<double>(count), 3}));
  }
  if (!details.empty()) finding.found.emplace_back("output_details", Datum::strings(details));
  return finding;
}

}  // namespace boxcar
