#include "engine/graph/ops/movement.h"

#include <algorithm>
#include <numeric>

#include "engine/base/arithmetic.h"
#include "engine/base/error.h"

namespace boxcar {

std::vector<size_t> Transpose::sources(size_t rank) const {
  std::vector<size_t> axes = axes_or_first(permutation, rank, rank);
  if (permutation.empty()) std::ranges::reverse(axes);
  return axes;
}

Types Transpose::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  Shape shape;
  for (const size_t axis : sources(inputs[0].shape.size())) shape.push_back(inputs[0].shape[axis]);
  return {{inputs[0].dtype, shape}};
}

std::vector<Slice::Cut> Slice::cuts(Inputs inputs) {
  const Shape& x = inputs[0].shape();
  const Shape starts = integers_of(inputs[1]);
  const Shape ends = integers_of(inputs[2]);
  const std::vector<size_t> axes = axes_or_first(integers_of(inputs[3]), starts.size(), x.size());
  Shape steps = integers_of(inputs[4]);
  if (steps.empty()) steps.resize(starts.size(), 1);
  require(ends.size() == starts.size() && steps.size() == starts.size(),
          "its starts, ends and steps differ in number");

  std::vector<Cut> cuts;
  for (const int64_t extent : x) cuts.push_back({.extent = extent});
  for (size_t i = 0; i < axes.size(); ++i) {
    require(steps[i] != 0, "a step is 0");
    const int64_t extent = x[axes[i]];
    if (extent == 0) continue;
    const int64_t step = std::clamp(steps[i], -extent, extent);
    const auto place = [&](int64_t index, int64_t least) {
      return std::clamp(index < 0 ? index + extent : index, least, step > 0 ? extent : extent - 1);
    };
    const int64_t start = place(starts[i], 0);
    const int64_t distance = step > 0 ? place(ends[i], 0) - start : start - place(ends[i], -1);
    cuts[axes[i]] = {start, step, ceil_div(std::max<int64_t>(distance, 0), std::abs(step))};
  }
  return cuts;
}

Types Slice::infer(Inputs inputs) const {
  Shape shape;
  for (const Cut& cut : cuts(inputs)) shape.push_back(cut.extent);
  return {{inputs[0].type.dtype, shape}};
}

Types Concat::infer(const Types& inputs) const {
  require(!inputs.empty(), "it has no input");
  // An empty input need not agree with the others, as in ONNX Runtime.
  const auto filled = std::ranges::find_if(inputs, &TensorType::elements);
  Shape shape = (filled == inputs.end() ? inputs[0] : *filled).shape;
  const size_t along = axis_in(axis, shape.size());
  int64_t total = 0;
  for (const TensorType& input : inputs) {
    expect_dtype("input", input, inputs[0].dtype);
    if (input.shape.size() == shape.size()) shape[along] = input.shape[along];
    if (input.shape == shape) {
      total = add_extents(total, shape[along]);
    } else if (input.elements() > 0) {
      fail(Code::kInvalidArgument, "cannot join ", to_string(filled->shape), " and ",
           to_string(input.shape), " along axis ", axis);
    }
  }
  shape[along] = total;
  return {{inputs[0].dtype, shape}};
}

Types Split::infer(Inputs inputs) const {
  Shape shape = inputs[0].shape();
  const size_t along = axis_in(axis, shape.size());
  const int64_t total = shape[along];
  Shape extents = integers_of(inputs[1]);
  if (extents.empty()) {
    extents.resize(parts, ceil_div(total, parts));
    extents.back() = total - (parts - 1) * extents[0];
  }
  if (std::ssize(extents) != parts || std::ranges::min(extents) < 0 ||
      std::accumulate(extents.begin(), extents.end(), int64_t{0}, add_extents) != total) {
    fail(Code::kInvalidArgument, "cannot split an extent of ", total, " into ", parts, " parts of ",
         to_string(extents));
  }
  Types types;
  for (const int64_t extent : extents) {
    shape[along] = extent;
    types.push_back({inputs[0].type.dtype, shape});
  }
  return types;
}

Types Expand::infer(Inputs inputs) const {
  return {{inputs[0].type.dtype, broadcast(inputs[0].shape(), integers_of(inputs[1]))}};
}

Types Tile::infer(Inputs inputs) const {
  Shape shape = integers_of(inputs[1]);
  require(shape.size() == inputs[0].shape().size(), "it has ", shape.size(), " repeats for ",
          inputs[0].type.rank(), " axes");
  std::ranges::transform(shape, inputs[0].shape(), shape.begin(), multiply_extents);
  return {{inputs[0].type.dtype, shape}};
}

Pad::Margins Pad::margins(Inputs inputs) {
  const size_t rank = inputs[0].shape().size();
  const Shape pads = integers_of(inputs[1]);
  const Shape given = integers_of(inputs[3]);
  const auto axes = axes_or_first(given, given.empty() ? rank : given.size(), rank);
  require(pads.size() == 2 * axes.size(), "it has ", pads.size(), " pads for ", axes.size(),
          " axes");
  Margins margins{Shape(rank), Shape(rank)};
  for (size_t i = 0; i < axes.size(); ++i) {
    margins.before[axes[i]] = pads[i];
    margins.after[axes[i]] = pads[axes.size() + i];
  }
  return margins;
}

Types Pad::infer(Inputs inputs) const {
  const TensorType& value = inputs[2].type;
  if (value.elements() > 0) expect_dtype("value", value, inputs[0].type.dtype);
  Shape shape = inputs[0].shape();
  const auto [before, after] = margins(inputs);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t kept = add_extents(add_extents(shape[axis], std::min<int64_t>(before[axis], 0)),
                                     std::min<int64_t>(after[axis], 0));
    shape[axis] = add_extents(add_extents(shape[axis], before[axis]), after[axis]);
    require(kept > 0 || (kept == 0 && (mode == Mode::kConstant || shape[axis] == 0)),
            "nothing is left of axis ", axis, " to pad");
  }
  return {{inputs[0].type.dtype, shape}};
}

}  // namespace boxcar
