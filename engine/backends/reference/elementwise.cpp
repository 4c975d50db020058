#include <functional>

#include "engine/backends/reference/kernels.h"

namespace boxcar::reference {
namespace {

/// The element of `view` that broadcasts to `index`.
float& at(const TensorView& view, const Shape& strides, const Shape& index) {
  const size_t skipped = index.size() - strides.size();
  int64_t offset = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (view.shape()[axis] != 1) offset += index[skipped + axis] * strides[axis];
  }
  return view.as<float>()[offset];
}

template <class Combine>
void combine(const TensorView& a, const TensorView& b, const TensorView& y, Combine function) {
  const Shape a_strides = a.type.strides();
  const Shape b_strides = b.type.strides();
  const Shape y_strides = y.type.strides();
  Shape index(y.shape().size());
  for (int64_t left = y.type.elements(); left > 0; --left) {
    at(y, y_strides, index) = function(at(a, a_strides, index), at(b, b_strides, index));
    for (int axis = y.type.rank() - 1; axis >= 0 && ++index[axis] == y.dim(axis); --axis) {
      index[axis] = 0;
    }
  }
}

}  // namespace

void run(const Activate& op, const Operands& io) {
  copy_elements(io.inputs[0], io.outputs[0]);
  for (float& value : io.outputs[0].values<float>()) value = activate(op.activation, value);
}

void run(const Add& /*op*/, const Operands& io) {
  combine(io.inputs[0], io.inputs[1], io.outputs[0], std::plus{});
}

void run(const Mul& /*op*/, const Operands& io) {
  combine(io.inputs[0], io.inputs[1], io.outputs[0], std::multiplies{});
}

}  // namespace boxcar::reference
