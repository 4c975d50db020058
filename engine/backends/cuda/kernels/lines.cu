// Operators along lines of a tensor. A warp takes a long line, and a thread a short one.

#include <utility>

#include "engine/backends/cuda/kernels/indexing.cuh"

namespace boxcar::cuda {
namespace {

int lanes_for(int64_t length) { return length >= kWarp ? kWarp : 1; }

/// The lines along one axis of the first input, and of the first output, which has its shape.
struct Lines {
  Lines(const Operands& io, int64_t axis)
      : Lines(io.inputs[0], io.outputs[0], axis_in(axis, io.inputs[0].shape().size())) {}
  Lines(const TensorView& input, const TensorView& output, size_t axis)
      : starts(without(input.shape(), axis), {input.strides(), output.strides()}),
        x(input),
        y(output),
        length(narrow(input.shape()[axis])),
        x_step(narrow(input.strides()[axis])),
        y_step(narrow(output.strides()[axis])),
        lanes(lanes_for(length)) {}

  static Shape without(Shape shape, size_t axis) {
    shape[axis] = 1;
    return shape;
  }
  int64_t threads() const { return int64_t{starts.count} * lanes; }

  Indexer starts;
  Data x;
  Data y;
  int length;
  int x_step;
  int y_step;
  int lanes;
};

struct SoftmaxLine : Lines {
  __device__ void operator()(int index) const {
    const Indexer::Offsets at = starts(index / lanes);
    const int lane = index % lanes;
    const auto value = [&](int i) { return x.real(at.in[0] + i * x_step); };
    float largest = -INFINITY;
    for (int i = lane; i < length; i += lanes) largest = fmaxf(largest, value(i));
    largest = largest_across(lanes, largest);
    float sum = 0;
    for (int i = lane; i < length; i += lanes) sum += expf(value(i) - largest);
    sum = sum_across(lanes, sum);
    for (int i = lane; i < length; i += lanes) {
      y.set_real(at.in[1] + i * y_step, expf(value(i) - largest) / sum);
    }
  }
};

struct NormalizeLine : Lines {
  __device__ void operator()(int index) const {
    const Indexer::Offsets at = starts(index / lanes);
    const int lane = index % lanes;
    const auto value = [&](int i) { return x.real(at.in[0] + i); };
    const auto count = static_cast<float>(length);
    float sum = 0;
    for (int i = lane; i < length; i += lanes) sum += value(i);
    const float mean = sum_across(lanes, sum) / count;
    float squares = 0;
    for (int i = lane; i < length; i += lanes) squares += (value(i) - mean) * (value(i) - mean);
    const float factor = 1 / sqrtf(sum_across(lanes, squares) / count + epsilon);
    for (int i = lane; i < length; i += lanes) {
      y.set_real(at.in[1] + i, (value(i) - mean) * factor * scale.real(i) + bias.real(i));
    }
  }

  Data scale;
  Data bias;
  float epsilon;
};

/// A thread for each line, so that it rounds as the host does.
template <class T>
struct SumLine : Lines {
  __device__ void operator()(int line) const {
    const Indexer::Offsets at = starts(line);
    T sum = 0;
    for (int turn = 0; turn < length; ++turn) {
      const int i = op.reverse ? length - 1 - turn : turn;
      const T before = sum;
      sum = host::add(sum, x.get<T>(at.in[0] + i * x_step));
      y.set(at.in[1] + i * y_step, op.exclusive ? before : sum);
    }
  }

  CumSum op;
};

template <class T>
struct ReduceOne {
  __device__ void operator()(int index) const {
    const Indexer::Offsets at = results(index / lanes);
    const auto fold = [this](T a, T b) {
      if (kind == Reduce::Kind::kMin) return host::smaller(a, b);
      if (kind == Reduce::Kind::kMax) return host::larger(a, b);
      return kind == Reduce::Kind::kProduct ? host::multiply(a, b) : host::add(a, b);
    };
    T result = start;
    for (int i = index % lanes; i < terms.count; i += lanes) {
      result = fold(result, x.get<T>(at.in[1] + terms(i).in[0]));
    }
    result = across_lanes(lanes, result, fold);
    if (kind == Reduce::Kind::kMean && (terms.count > 0 || !std::is_integral_v<T>)) {
      result /= static_cast<T>(terms.count);
    }
    if (index % lanes == 0) y.set(at.in[0], result);
  }

  Indexer results;
  Indexer terms;
  Data x;
  Data y;
  Reduce::Kind kind;
  T start;
  int lanes;
};

/// What it gives over nothing.
template <class T>
T identity_of(Reduce::Kind kind, DType dtype) {
  if (kind != Reduce::Kind::kMin && kind != Reduce::Kind::kMax)
    return kind == Reduce::Kind::kProduct ? 1 : 0;
  const bool least = kind == Reduce::Kind::kMax;
  if constexpr (std::is_integral_v<T>) {
    if (dtype == DType::kI64) return least ? INT64_MIN : INT64_MAX;
    if (dtype == DType::kI32) return least ? INT32_MIN : INT32_MAX;
    return least ? 0 : dtype == DType::kU8 ? UINT8_MAX : 1;
  } else {
    return least ? -INFINITY : INFINITY;
  }
}

}  // namespace

void enqueue(const Softmax& op, const Operands& io, Stream& stream) {
  const Lines lines(io, op.axis);
  for_each(stream, lines.threads(), SoftmaxLine{lines});
}

void enqueue(const LayerNorm& op, const Operands& io, Stream& stream) {
  const Lines lines(io, -1);
  for_each(stream, lines.threads(), NormalizeLine{lines, io.inputs[1], io.inputs[2], op.epsilon});
}

void enqueue(const CumSum& op, const Operands& io, Stream& stream) {
  const Lines lines(io, integer_of(io.inputs[1]));
  visit_number(io.outputs[0].type.dtype, [&](auto zero) {
    for_each(stream, lines.starts.count, SumLine<decltype(zero)>{lines, op});
  });
}

void enqueue(const Reduce& op, const Operands& io, Stream& stream) {
  const TensorView& x = io.inputs[0];
  const Shape kept = op.kept_shape(io.inputs);
  Shape reduced = x.shape();
  for (size_t axis = 0; axis < kept.size(); ++axis) {
    if (kept[axis] == reduced[axis]) reduced[axis] = 1;
  }
  const Indexer results(kept, {f32(kept).strides(), x.type.strides()});
  const Indexer terms(reduced, {x.type.strides()});
  const int lanes = lanes_for(terms.count);
  visit_number(x.type.dtype, [&](auto zero) {
    using T = decltype(zero);
    for_each(stream, int64_t{results.count} * lanes,
             ReduceOne<T>{results, terms, x, io.outputs[0], op.kind,
                          identity_of<T>(op.kind, x.type.dtype), lanes});
  });
}

}  // namespace boxcar::cuda
