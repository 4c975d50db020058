#pragma once

#include <optional>
#include <vector>

#include "engine/input/input_spec.h"
#include "engine/tensor/tensor.h"

namespace boxcar::rt_detr {

/// The image size that the authors' buffer `anchors`, [1, cells, 4], was made for, on levels of
/// those strides. Nothing if no size fits.
std::optional<Size> size_of_anchors(const Tensor& anchors, const std::vector<int>& strides);

}  // namespace boxcar::rt_detr
