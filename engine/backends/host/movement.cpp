#include "engine/backends/host/movement.h"

namespace boxcar::host {
namespace {

void copy_in_order(const Operands& io, const Mover& mover) {
  const TensorView& x = io.inputs[0];
  TensorView in_order = io.outputs[0];
  if (!in_order.part_strides.empty())
    in_order.part_strides =
        reshaped_strides(in_order.shape(), in_order.strides(), x.shape()).value();
  in_order.type.shape = x.shape();
  mover.copy(Block(x), Block(in_order));
}

/// The place on an axis that the padding shows at `place`, which is outside it.
int64_t shown_at(Pad::Mode mode, int64_t place, int64_t extent) {
  if (mode == Pad::Mode::kEdge || extent == 1) return std::clamp<int64_t>(place, 0, extent - 1);
  const int64_t period = mode == Pad::Mode::kWrap ? extent : 2 * (extent - 1);
  const int64_t within = (place % period + period) % period;
  return within < extent ? within : period - within;
}

}  // namespace

void move(const Flatten& /*op*/, const Operands& io, const Mover& mover) {
  copy_in_order(io, mover);
}
void move(const Reshape& /*op*/, const Operands& io, const Mover& mover) {
  copy_in_order(io, mover);
}
void move(const Squeeze& /*op*/, const Operands& io, const Mover& mover) {
  copy_in_order(io, mover);
}
void move(const Unsqueeze& /*op*/, const Operands& io, const Mover& mover) {
  copy_in_order(io, mover);
}

void move(const Transpose& op, const Operands& io, const Mover& mover) {
  Block from(io.inputs[0]);
  const Shape strides = from.strides;
  std::ranges::transform(op.sources(strides.size()), from.strides.begin(),
                         [&](size_t axis) { return strides[axis]; });
  mover.copy(from, Block(io.outputs[0]));
}

void move(const Slice& /*op*/, const Operands& io, const Mover& mover) {
  Block from(io.inputs[0]);
  size_t axis = 0;
  for (const Slice::Cut& cut : Slice::cuts(io.inputs)) {
    from = from.cut(axis++, cut.start, cut.extent, cut.step);
  }
  mover.copy(from, Block(io.outputs[0]));
}

void move(const Concat& op, const Operands& io, const Mover& mover) {
  const Block whole(io.outputs[0]);
  const size_t axis = axis_in(op.axis, whole.shape.size());
  int64_t start = 0;
  for (const TensorView& part : io.inputs) {
    if (part.type.elements() == 0) continue;
    mover.copy(Block(part), whole.cut(axis, start, part.shape()[axis]));
    start += part.shape()[axis];
  }
}

void move(const Split& op, const Operands& io, const Mover& mover) {
  const Block whole(io.inputs[0]);
  const size_t axis = axis_in(op.axis, whole.shape.size());
  int64_t start = 0;
  for (const TensorView& part : io.outputs) {
    mover.copy(whole.cut(axis, start, part.shape()[axis]), Block(part));
    start += part.shape()[axis];
  }
}

void move(const Expand& /*op*/, const Operands& io, const Mover& mover) {
  mover.copy(Block::broadcast(io.inputs[0], io.outputs[0].shape()), Block(io.outputs[0]));
}

// Each axis of the result becomes two: the copy, and the place within it.
void move(const Tile& /*op*/, const Operands& io, const Mover& mover) {
  Block from(io.inputs[0]);
  Block to(io.outputs[0]);
  for (size_t axis = 0; axis < from.shape.size(); ++axis) {
    to.shape.push_back(to.shape[axis] / from.shape[axis]);
    to.strides.push_back(to.strides[axis] * from.shape[axis]);
    to.shape[axis] = from.shape[axis];
    from.strides.push_back(0);
  }
  mover.copy(from, to);
}

void move(const Pad& op, const Operands& io, const Mover& mover) {
  const auto [before, after] = Pad::margins(io.inputs);
  const Block whole(io.outputs[0]);
  Block from(io.inputs[0]);
  Block inside = whole;
  for (size_t axis = 0; axis < before.size(); ++axis) {
    const int64_t cropped = -std::min<int64_t>(before[axis], 0);
    const int64_t kept = from.shape[axis] - cropped + std::min<int64_t>(after[axis], 0);
    from = from.cut(axis, cropped, kept);
    inside = inside.cut(axis, before[axis] + cropped, kept);
  }
  mover.copy(from, inside);

  // The margins of a later axis run through those of the earlier ones, which fills the corners.
  const bool has_value = io.inputs[2].type.elements() > 0;
  TensorView value = has_value ? io.inputs[2] : TensorView{whole.element, mover.zero};
  value.type.shape.clear();
  value.type.layout = Layout::kPlain;
  for (size_t axis = 0; axis < before.size(); ++axis) {
    const int64_t first = std::max<int64_t>(before[axis], 0);
    const int64_t kept = inside.shape[axis];
    for (const auto& [start, end] :
         {std::pair(int64_t{0}, first), {first + kept, whole.shape[axis]}}) {
      if (op.mode == Pad::Mode::kConstant) {
        const Block margin = whole.cut(axis, start, end - start);
        mover.copy(Block::broadcast(value, margin.shape), margin);
        continue;
      }
      for (int64_t place = start; place < end; ++place) {
        mover.copy(whole.cut(axis, first + shown_at(op.mode, place - first, kept), 1),
                   whole.cut(axis, place, 1));
      }
    }
  }
}

}  // namespace boxcar::host
