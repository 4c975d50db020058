#include "engine/models/families/rt_detr/anchors.h"

#include <cmath>

#include "engine/models/settings/settings_reader.h"

namespace boxcar::rt_detr {
namespace {

/// The first level's cells in a row, or 0. Cells at the border have infinite anchors, and the
/// same ones in each row, so this is how far it is from one row's first finite y to the next's.
int64_t count_columns(const Tensor& anchors) {
  const auto y_of = [&](int64_t cell) { return anchors.as<float>()[cell * 4 + 1]; };
  int64_t first = -1;
  for (int64_t cell = 0; cell < anchors.dim(1); ++cell) {
    if (!std::isfinite(y_of(cell))) continue;
    if (first < 0) first = cell;
    // Neighbouring rows are further apart than this, and a moving average drifts less.
    if (std::abs(y_of(cell) - y_of(first)) > 1e-3F) return cell - first;
  }
  return 0;
}

}  // namespace

std::optional<Size> size_of_anchors(const Tensor& anchors, const std::vector<int>& strides) {
  if (anchors.dim(2) != 4) return std::nullopt;
  const int64_t width = count_columns(anchors) * strides.at(0);
  for (int height = strides[0]; width <= kLongestSide && height <= kLongestSide;
       height += strides[0]) {
    int64_t cells = 0;
    for (const int64_t stride : strides) cells += (height / stride) * (width / stride);
    if (cells == anchors.dim(1)) return Size{height, static_cast<int>(width)};
  }
  return std::nullopt;
}

}  // namespace boxcar::rt_detr
