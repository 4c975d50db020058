#include "engine/tensor/walk.h"

namespace boxcar {

Walk::Walk(const Shape& shape, std::initializer_list<Shape> strides) {
  std::vector<Axis> all;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    Axis& next = all.emplace_back(Axis{shape[axis]});
    std::transform(strides.begin(), strides.end(), next.strides.begin(),
                   [&](const Shape& own) { return own[axis]; });
  }
  std::stable_sort(all.begin(), all.end(),
                   [](const Axis& a, const Axis& b) { return a.strides[0] > b.strides[0]; });
  for (const Axis& next : all) {
    const auto continues = [&](int64_t outer, int64_t own) { return outer == own * next.extent; };
    if (!axes.empty() && std::ranges::equal(axes.back().strides, next.strides, continues)) {
      axes.back() = {axes.back().extent * next.extent, next.strides};
    } else {
      axes.push_back(next);
    }
  }
  if (axes.empty()) axes.emplace_back();
}

int64_t Walk::elements() const {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

Shape broadcast_strides(const TensorType& type, const Shape& shape) {
  return broadcast_strides(TensorView{type}, shape);
}

Shape broadcast_strides(const TensorView& view, const Shape& shape) {
  Shape strides = view.strides();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (view.shape()[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return strides;
}

bool lie_alike(const Shape& shape, const Shape& strides, const Shape& others) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != others[axis]) return false;
  }
  return true;
}

std::optional<Shape> reshaped_strides(const Shape& shape, const Shape& strides,
                                      const Shape& wanted) {
  // Its runs without a gap, of which the innermost is dealt out first.
  std::vector<Walk::Axis> runs =
      Walk(shape, {TensorType{DType::kF32, shape}.strides(), strides}).axes;
  Shape result(wanted.size());
  for (size_t axis = wanted.size(); axis-- > 0;) {
    if (runs.back().extent == 1 && runs.size() > 1) runs.pop_back();
    Walk::Axis& run = runs.back();
    if (wanted[axis] == 0 || run.extent % wanted[axis] != 0) return std::nullopt;
    result[axis] = run.strides[1];
    run.extent /= wanted[axis];
    run.strides[1] *= wanted[axis];
  }
  return result;
}

}  // namespace boxcar
