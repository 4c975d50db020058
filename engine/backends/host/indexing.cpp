#include <cstring>
#include <utility>

#include "engine/backends/host/block.h"
#include "engine/backends/host/kernels.h"
#include "engine/backends/host/numbers.h"
#include "engine/tensor/visit_dtype.h"

namespace boxcar::host {
namespace {

template <class T>
T scattered(Scatter how, T old, T update) {
  switch (how) {
    case Scatter::kReplace:
      break;
    case Scatter::kAdd:
      return kAdd(old, update);
    case Scatter::kMul:
      return kMultiply(old, update);
    case Scatter::kMin:
      return kSmaller(old, update);
    case Scatter::kMax:
      return kLarger(old, update);
  }
  return update;
}

/// Calls `body(place in listed, place in indexed)` for each element of `listed`, in the order of
/// its memory, where `indices` gives the place along `axis`.
template <class Body>
void each_indexed(const TensorView& listed, const TensorView& indexed, const TensorView& indices,
                  int64_t axis, Spread spread, const Body& body) {
  const size_t along = axis_in(axis, indexed.shape().size());
  Shape strides = indexed.type.strides();
  const int64_t stride = std::exchange(strides[along], 0);
  const Walk walk(listed.shape(), {listed.type.strides(), strides,
                                   broadcast_strides(indices.type, listed.shape())});
  const Walk::Offsets steps = walk.steps();
  spread(walk.elements(), 1, [&](int64_t first, int64_t end) {
    walk.each_run(first, end, [&](const Walk::Offsets& at, int64_t count) {
      const auto start = [&](int64_t i) {
        const int64_t index = index_at(indices, at[2] + i * steps[2]);
        return at[1] + checked_index(index, indexed.shape()[along]) * stride;
      };
      if (steps[2] != 0) {
        for (int64_t i = 0; i < count; ++i) body(at[0] + i, start(i) + i * steps[1]);
        return;
      }
      const int64_t shared = start(0);
      for (int64_t i = 0; i < count; ++i) body(at[0] + i, shared + i * steps[1]);
    });
  });
}

/// Calls `body(place in the list, place in x, elements)` for each part that the indices name.
template <class Body>
void each_part(const TensorView& x, const TensorView& indices, size_t batch_axes,
               const Body& body) {
  const auto depth = static_cast<size_t>(indices.dim(-1));
  const int64_t length = extent_of(x.shape(), batch_axes + depth, x.shape().size());
  const int64_t parts = extent_of(indices.shape(), 0, indices.shape().size() - 1);
  const int64_t in_batch = extent_of(indices.shape(), batch_axes, indices.shape().size() - 1);
  for (int64_t part = 0, next = 0; part < parts; ++part) {
    int64_t place = part / in_batch;
    for (size_t axis = batch_axes; axis < batch_axes + depth; ++axis) {
      place = place * x.shape()[axis] + checked_index(index_at(indices, next++), x.shape()[axis]);
    }
    body(part * length, place * length, length);
  }
}

/// For one index at each place along `axis`, as torchvision has when it gathers pooled regions.
void replace_slices(const Operands& io, size_t axis, Spread spread) {
  const Block updates(io.inputs[2]);
  const Block result(io.outputs[0]);
  // Of two updates to a place, the later one stands.
  std::vector<int64_t> sources(result.shape[axis], -1);
  for (int64_t i = 0; i < updates.shape[axis]; ++i) {
    sources[checked_index(index_at(io.inputs[1], i), result.shape[axis])] = i;
  }
  const int64_t length = io.outputs[0].type.elements() / result.shape[axis];
  spread(result.shape[axis], length, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      if (sources[i] >= 0) copy(updates.cut(axis, sources[i], 1), result.cut(axis, i, 1), {});
    }
  });
}

bool takes_whole_slices(const Operands& io, size_t axis) {
  Shape updates = io.inputs[2].shape();
  Shape indices(updates.size(), 1);
  indices[axis] = std::exchange(updates[axis], io.outputs[0].shape()[axis]);
  return io.inputs[1].shape() == indices && updates == io.outputs[0].shape();
}

}  // namespace

void run(const ShapeOf& op, const Operands& io, Spread /*spread*/) {
  std::ranges::copy(op.extents(io.inputs[0].shape()), io.outputs[0].as<int64_t>());
}

void run(const Gather& op, const Operands& io, Spread spread) {
  const Shape& x = io.inputs[0].shape();
  const size_t axis = axis_in(op.axis, x.size());
  const int64_t length = extent_of(x, axis + 1, x.size());
  const int64_t count = io.inputs[1].type.elements();
  visit_dtype(io.outputs[0].type.dtype, [&]<class T>(T) {
    spread(extent_of(x, 0, axis) * count, length, [&](int64_t first, int64_t end) {
      for (int64_t i = first, outer = first / count, next = first % count; i < end; ++i) {
        const int64_t index = checked_index(index_at(io.inputs[1], next), x[axis]);
        const T* from = io.inputs[0].as<T>() + (outer * x[axis] + index) * length;
        if (length == 1) {
          io.outputs[0].as<T>()[i] = *from;
        } else {
          std::memcpy(io.outputs[0].as<T>() + i * length, from, length * sizeof(T));
        }
        if (++next == count) {
          next = 0;
          ++outer;
        }
      }
    });
  });
}

void run(const GatherElements& op, const Operands& io, Spread spread) {
  visit_dtype(io.outputs[0].type.dtype, [&]<class T>(T) {
    const T* x = io.inputs[0].as<T>();
    T* y = io.outputs[0].as<T>();
    each_indexed(io.outputs[0], io.inputs[0], io.inputs[1], op.axis, spread,
                 [=](int64_t to, int64_t from) { y[to] = x[from]; });
  });
}

void run(const ScatterElements& op, const Operands& io, Spread spread) {
  copy(Block(io.inputs[0]), Block(io.outputs[0]), spread);
  const size_t axis = axis_in(op.axis, io.outputs[0].shape().size());
  if (op.how == Scatter::kReplace && takes_whole_slices(io, axis))
    return replace_slices(io, axis, spread);
  // On one thread, so that of two updates to a place the later one stands.
  visit_dtype(io.outputs[0].type.dtype, [&]<class T>(T) {
    const T* updates = io.inputs[2].as<T>();
    T* y = io.outputs[0].as<T>();
    each_indexed(io.inputs[2], io.outputs[0], io.inputs[1], op.axis, Spread(),
                 [=, how = op.how](int64_t from, int64_t to) {
                   y[to] = scattered(how, y[to], updates[from]);
                 });
  });
}

void run(const GatherNd& op, const Operands& io, Spread /*spread*/) {
  visit_dtype(io.outputs[0].type.dtype, [&]<class T>(T) {
    each_part(io.inputs[0], io.inputs[1], op.batch_axes,
              [&](int64_t to, int64_t from, int64_t length) {
                std::copy_n(io.inputs[0].as<T>() + from, length, io.outputs[0].as<T>() + to);
              });
  });
}

void run(const ScatterNd& op, const Operands& io, Spread spread) {
  copy(Block(io.inputs[0]), Block(io.outputs[0]), spread);
  visit_dtype(io.outputs[0].type.dtype, [&]<class T>(T) {
    const T* updates = io.inputs[2].as<T>();
    T* y = io.outputs[0].as<T>();
    each_part(io.outputs[0], io.inputs[1], 0, [&](int64_t from, int64_t to, int64_t length) {
      for (int64_t i = 0; i < length; ++i)
        y[to + i] = scattered(op.how, y[to + i], updates[from + i]);
    });
  });
}

void run(const NonZero& /*op*/, const Operands& io, Spread /*spread*/) {
  const auto flags = io.inputs[0].values<const uint8_t>();
  const Shape shape = io.inputs[0].shape().empty() ? Shape{1} : io.inputs[0].shape();
  const int64_t count = io.outputs[0].dim(1);
  int64_t* column = io.outputs[0].as<int64_t>();
  for (int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i] == 0) continue;
    int64_t rest = i;
    for (int64_t axis = std::ssize(shape) - 1; axis > 0; rest /= shape[axis--]) {
      column[axis * count] = rest % shape[axis];
    }
    *column++ = rest;
  }
}

}  // namespace boxcar::host
