#include "engine/graph/ops/sampling.h"

#include <algorithm>
#include <cmath>

#include "engine/base/arithmetic.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

int64_t scaled_extent(float extent) {
  require(extent >= 0 && extent < 1e12F, "cannot resize to an extent of ", extent);
  return static_cast<int64_t>(extent);
}

}  // namespace

Pool::Axis Pool::padded(size_t axis, int64_t extent) const {
  Axis own = axes[axis];
  if (padding == Padding::kGiven) return own;
  const int64_t covered =
      (ceil_div(extent, own.stride) - 1) * own.stride + (own.kernel - 1) * own.dilation + 1;
  const int64_t total = std::max<int64_t>(covered - extent, 0);
  own.before = padding == Padding::kSameMoreAfter ? total / 2 : total - total / 2;
  own.after = total - own.before;
  return own;
}

Types Pool::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  expect("input", inputs[0], {kAny, kAny, kAny, kAny});
  Shape shape = inputs[0].shape;
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t extent = shape[2 + axis];
    const Axis own = padded(axis, extent);
    const int64_t reach = (own.kernel - 1) * own.dilation + 1;
    const int64_t room = extent + own.before + own.after - reach + (ceil_mode ? own.stride - 1 : 0);
    require(extent > 0 && room >= 0, "an extent of ", extent, " is too small for a window of ",
            reach);
    // Rounding up adds no window that would start on the padding after.
    const bool idle = ceil_mode && room / own.stride * own.stride >= extent + own.before;
    shape[2 + axis] = room / own.stride + (idle ? 0 : 1);
  }
  return {f32(shape)};
}

Interpolate::Target Interpolate::target(Inputs inputs) const {
  const Shape& x = inputs[0].shape();
  const Shape sizes = integers_of(inputs[2]);
  const auto count = static_cast<size_t>(sizes.empty() ? inputs[1].type.elements() : sizes.size());
  require(count == (axes.empty() ? x.size() : axes.size()), "it has ", count,
          " scales or sizes for a tensor of rank ", x.size());
  if (sizes.empty()) expect_dtype("scales", inputs[1].type, DType::kF32);

  const std::vector<size_t> changed = axes_or_first(axes, count, x.size());
  std::vector<float> scales(count, 1);
  for (size_t i = 0; i < count; ++i) {
    const int64_t extent = x[changed[i]];
    if (sizes.empty()) {
      scales[i] = inputs[1].as<float>()[i];
    } else if (sizes[i] != extent) {
      require(extent > 0, "cannot resize an empty axis");
      scales[i] = static_cast<float>(sizes[i]) / static_cast<float>(extent);
    }
  }

  Target target{x, std::vector<float>(x.size(), 1)};
  for (size_t i = 0; i < count; ++i) {
    const size_t axis = changed[i];
    const auto extent = static_cast<float>(x[axis]);
    if (sizes.empty() || fit == Fit::kStretch) {
      target.scales[axis] = scales[i];
      target.shape[axis] = sizes.empty() ? scaled_extent(extent * scales[i]) : sizes[i];
    } else {
      target.scales[axis] =
          fit == Fit::kNotLarger ? std::ranges::min(scales) : std::ranges::max(scales);
      target.shape[axis] = scaled_extent(std::round(extent * target.scales[axis]));
    }
  }
  return target;
}

Types Interpolate::infer(Inputs inputs) const {
  expect_rows("input", inputs[0].type);
  return {f32(target(inputs).shape)};
}

Types GridSample::infer(const Types& inputs) const {
  expect_inputs(inputs, 2);
  expect("input", inputs[0], {kAny, kAny, kAny, kAny});
  const Shape& x = inputs[0].shape;
  require(x[2] > 0 && x[3] > 0, "its input has no pixels");
  expect("grid", inputs[1], {x[0], kAny, kAny, 2});
  return {f32({x[0], x[1], inputs[1].shape[1], inputs[1].shape[2]})};
}

}  // namespace boxcar
