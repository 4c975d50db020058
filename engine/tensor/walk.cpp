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
  Shape strides = type.strides();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (type.shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return strides;
}

}  // namespace boxcar
