// torchvision's detectors normalise and resize the image in the graph, and end in an NMS whose
// results have no axis for the batch.

#include <algorithm>

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {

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
  return Finding{"torchvision", "boxes"};
}

}  // namespace boxcar
