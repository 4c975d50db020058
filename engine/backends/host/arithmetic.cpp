#include "engine/backends/host/block.h"
#include "engine/backends/host/kernels.h"
#include "engine/backends/host/numbers.h"
#include "engine/base/error.h"
#include "engine/tensor/visit_dtype.h"

namespace boxcar::host {
namespace {

/// output = function(a, b), broadcast.
template <class T, class Function>
void combine(const TensorView& a, const TensorView& b, const TensorView& output, Spread spread,
             const Function& function) {
  using Result = decltype(function(T{}, T{}));
  const Walk walk(output.shape(), {output.type.strides(), broadcast_strides(a.type, output.shape()),
                                   broadcast_strides(b.type, output.shape())});
  const int64_t a_step = walk.steps()[1];
  const int64_t b_step = walk.steps()[2];
  spread(walk.elements(), 1, [&](int64_t first, int64_t end) {
    walk.each_run(first, end, [&](const Walk::Offsets& at, int64_t count) {
      Result* y = output.as<Result>() + at[0];
      const T* p = a.as<T>() + at[1];
      const T* q = b.as<T>() + at[2];
      if constexpr (std::is_same_v<T, float>) {
        if (a_step == 1 && b_step == 1) {
          for (int64_t i = 0; i < count; ++i) y[i] = function(p[i], q[i]);
          return;
        }
        if (a_step == 1 && b_step == 0) {
          const T constant = *q;
          for (int64_t i = 0; i < count; ++i) y[i] = function(p[i], constant);
          return;
        }
      }
      for (int64_t i = 0; i < count; ++i) y[i] = function(p[i * a_step], q[i * b_step]);
    });
  });
}

template <class T>
T divisor(T b) {
  if constexpr (std::is_integral_v<T>) require(b != 0, kDividedByZero);
  return b;
}

}  // namespace

void run(const Unary& op, const Operands& io, Spread spread) {
  visit_dtype(io.outputs[0].type.dtype, [&]<class T>(T) {
    spread(io.outputs[0].type.elements(), 4, [&](int64_t first, int64_t end) {
      const T* x = io.inputs[0].as<T>();
      T* y = io.outputs[0].as<T>();
      if (op.kind != Unary::Kind::kLeakyRelu) {
        for (int64_t i = first; i < end; ++i) y[i] = apply(op, x[i]);
        return;
      }
      const T slope = convert<T>(op.slope);
      for (int64_t i = first; i < end; ++i) y[i] = leaky(x[i], slope);
    });
  });
}

void run(const Binary& op, const Operands& io, Spread spread) {
  visit_dtype(io.outputs[0].type.dtype, [&]<class T>(T) {
    const auto with = [&](const auto& function) {
      combine<T>(io.inputs[0], io.inputs[1], io.outputs[0], spread, function);
    };
    switch (op.kind) {
      case Binary::Kind::kAdd:
        return with(kAdd);
      case Binary::Kind::kSub:
        return with(kSubtract);
      case Binary::Kind::kMul:
        return with(kMultiply);
      case Binary::Kind::kDiv:
        return with([](T a, T b) { return divide(a, divisor(b)); });
      case Binary::Kind::kMin:
        return with(kSmaller);
      case Binary::Kind::kMax:
        return with(kLarger);
      case Binary::Kind::kPRelu:
        return with([](T x, T slope) { return leaky(x, slope); });
      case Binary::Kind::kPow:
        return with([](T a, T b) { return power(a, b); });
      case Binary::Kind::kMod:
      case Binary::Kind::kFmod:
        return with(
            [&](T a, T b) { return remainder_of(a, divisor(b), op.kind == Binary::Kind::kMod); });
    }
  });
}

void run(const Add& /*op*/, const Operands& io, Spread spread) {
  run(Binary{Binary::Kind::kAdd}, io, spread);
}

void run(const Mul& /*op*/, const Operands& io, Spread spread) {
  run(Binary{Binary::Kind::kMul}, io, spread);
}

void run(const Compare& op, const Operands& io, Spread spread) {
  visit_dtype(io.inputs[0].type.dtype, [&]<class T>(T) {
    combine<T>(io.inputs[0], io.inputs[1], io.outputs[0], spread, Outcomes(op.kind));
  });
}

void run(const Cast& /*op*/, const Operands& io, Spread spread) {
  const TensorView& x = io.inputs[0];
  const TensorView& y = io.outputs[0];
  if (x.type.dtype == y.type.dtype) return copy(Block(x), Block(y), spread);
  visit_dtype(x.type.dtype, [&]<class From>(From) {
    if (y.type.dtype == DType::kBool) {
      return combine<From>(x, x, y, spread, [](From a, From) -> uint8_t { return a != 0; });
    }
    visit_dtype(y.type.dtype, [&]<class To>(To) {
      combine<From>(x, x, y, spread, [](From a, From) { return convert<To>(a); });
    });
  });
}

void run(const Where& /*op*/, const Operands& io, Spread spread) {
  const TensorView& y = io.outputs[0];
  const auto strides = [&](size_t i) { return broadcast_strides(io.inputs[i].type, y.shape()); };
  const Walk walk(y.shape(), {y.type.strides(), strides(0), strides(1), strides(2)});
  const Walk::Offsets steps = walk.steps();
  visit_dtype(y.type.dtype, [&]<class T>(T) {
    spread(walk.elements(), 1, [&](int64_t first, int64_t end) {
      walk.each_run(first, end, [&](const Walk::Offsets& at, int64_t count) {
        const uint8_t* condition = io.inputs[0].as<uint8_t>() + at[1];
        const T* a = io.inputs[1].as<T>() + at[2];
        const T* b = io.inputs[2].as<T>() + at[3];
        T* result = y.as<T>() + at[0];
        for (int64_t i = 0; i < count; ++i) {
          result[i] = condition[i * steps[1]] != 0 ? a[i * steps[2]] : b[i * steps[3]];
        }
      });
    });
  });
}

void run(const BatchNorm& op, const Operands& io, Spread spread) {
  const TensorView& y = io.outputs[0];
  Shape per_channel(y.type.rank() - 1, 1);
  per_channel[0] = y.dim(1);
  const Tensor scale(f32(per_channel));
  const Tensor shift(f32(per_channel));
  for (int64_t c = 0; c < y.dim(1); ++c) {
    const auto of = [&](size_t parameter) { return double{io.inputs[parameter].as<float>()[c]}; };
    const double factor = of(1) / std::sqrt(of(4) + op.epsilon);
    scale.as<float>()[c] = static_cast<float>(factor);
    shift.as<float>()[c] = static_cast<float>(of(2) - of(3) * factor);
  }
  combine<float>(io.inputs[0], scale, y, spread, kMultiply);
  combine<float>(y, shift, y, spread, kAdd);
}

void run(const Range& /*op*/, const Operands& io, Spread /*spread*/) {
  visit_dtype(io.outputs[0].type.dtype, [&]<class T>(T) {
    T next = *io.inputs[0].as<T>();
    for (T& value : io.outputs[0].values<T>()) {
      value = next;
      next = kAdd(next, *io.inputs[2].as<T>());
    }
  });
}

}  // namespace boxcar::host
