#include <limits>
#include <utility>

#include "engine/backends/host/block.h"
#include "engine/backends/host/kernels.h"
#include "engine/backends/host/numbers.h"
#include "engine/tensor/visit_dtype.h"

namespace boxcar::host {
namespace {

template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;

template <class T, class Function>
std::vector<Wide<T>> fold(const TensorView& x, const Shape& kept, Wide<T> start,
                          const Function& function) {
  std::vector<Wide<T>> results(element_count(kept), start);
  const Walk walk(x.shape(), {x.type.strides(), broadcast_strides(f32(kept), x.shape())});
  const int64_t step = walk.steps()[1];
  walk.each_run(0, walk.elements(), [&](const Walk::Offsets& at, int64_t count) {
    const T* values = x.as<T>() + at[0];
    Wide<T>* result = results.data() + at[1];
    if (step == 0) {
      Wide<T> running = *result;
      for (int64_t i = 0; i < count; ++i) running = function(running, Wide<T>{values[i]});
      *result = running;
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      result[i * step] = function(result[i * step], Wide<T>{values[i]});
    }
  });
  return results;
}

template <class T>
std::vector<Wide<T>> reduce(Reduce::Kind kind, const TensorView& x, const Shape& kept) {
  using Limits = std::numeric_limits<T>;
  const T most = x.type.dtype == DType::kBool ? 1
                 : Limits::has_infinity       ? Limits::infinity()
                                              : Limits::max();
  const T least = Limits::has_infinity ? -most : Limits::min();
  if (kind == Reduce::Kind::kMin) return fold<T>(x, kept, most, kSmaller);
  if (kind == Reduce::Kind::kMax) return fold<T>(x, kept, least, kLarger);
  if (kind == Reduce::Kind::kProduct) return fold<T>(x, kept, 1, kMultiply);
  return fold<T>(x, kept, 0, kAdd);
}

/// The lines of a plain tensor along one axis.
struct Lines {
  Lines(const Shape& shape, int64_t axis) {
    const size_t along = axis_in(axis, shape.size());
    length = shape[along];
    step = extent_of(shape, along + 1, shape.size());
    count = extent_of(shape, 0, along) * step;
  }
  int64_t start(int64_t line) const { return line / step * length * step + line % step; }

  int64_t length;
  int64_t step;
  int64_t count;
};

}  // namespace

void run(const Reduce& op, const Operands& io, Spread /*spread*/) {
  const TensorView& x = io.inputs[0];
  const TensorView& y = io.outputs[0];
  const int64_t terms = op.kind == Reduce::Kind::kMean ? x.type.elements() / y.type.elements() : 1;
  visit_dtype(x.type.dtype, [&]<class T>(T) {
    std::ranges::transform(reduce<T>(op.kind, x, op.kept_shape(io.inputs)), y.as<T>(),
                           [&](Wide<T> result) {
                             if (std::is_integral_v<T> && terms == 0) return T{0};
                             return static_cast<T>(result / static_cast<Wide<T>>(terms));
                           });
  });
}

void run(const TopK& op, const Operands& io, Spread spread) {
  const Lines in(io.inputs[0].shape(), op.axis);
  const Lines out(io.outputs[0].shape(), op.axis);
  visit_dtype(io.inputs[0].type.dtype, [&]<class T>(T) {
    struct Ranked {
      T value;
      int64_t index;
    };
    const auto above = [](T a, T b) { return a > b || (std::isnan(a) && !std::isnan(b)); };
    const auto better = [&](const Ranked& a, const Ranked& b) {
      if (above(a.value, b.value)) return op.largest;
      if (above(b.value, a.value)) return !op.largest;
      return op.last_wins ? a.index > b.index : a.index < b.index;
    };
    spread(in.count, in.length, [&](int64_t first, int64_t end) {
      std::vector<Ranked> ranked(in.length);
      for (int64_t line = first; line < end; ++line) {
        const T* x = io.inputs[0].as<T>() + in.start(line);
        for (int64_t i = 0; i < in.length; ++i) ranked[i] = {x[i * in.step], i};
        std::partial_sort(ranked.begin(), ranked.begin() + out.length, ranked.end(), better);
        for (int64_t i = 0, at = out.start(line); i < out.length; ++i, at += out.step) {
          io.outputs[0].as<T>()[at] = ranked[i].value;
          io.outputs[1].as<int64_t>()[at] = ranked[i].index;
        }
      }
    });
  });
}

void run(const CumSum& op, const Operands& io, Spread /*spread*/) {
  const Lines lines(io.inputs[0].shape(), integer_of(io.inputs[1]));
  visit_dtype(io.inputs[0].type.dtype, [&]<class T>(T) {
    for (int64_t line = 0; line < lines.count; ++line) {
      T sum = 0;
      for (int64_t i = 0; i < lines.length; ++i) {
        const int64_t at = lines.start(line) + (op.reverse ? lines.length - 1 - i : i) * lines.step;
        const T before = std::exchange(sum, kAdd(sum, io.inputs[0].as<T>()[at]));
        io.outputs[0].as<T>()[at] = op.exclusive ? before : sum;
      }
    }
  });
}

}  // namespace boxcar::host
