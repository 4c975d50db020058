#include <cmath>
#include <limits>
#include <numbers>

#include "engine/backends/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/row_loops.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {
namespace {

void add(const float* a, const float* b, int64_t count, float* output) {
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    part.store(part.load(a + i) + part.load(b + i), output + i);
  });
}

void multiply(const float* a, const float* b, int64_t count, float* output) {
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    part.store(part.load(a + i) * part.load(b + i), output + i);
  });
}

/// GELU is max(x, 0) less |x| times the normal distribution's tail beyond |x|. The polynomial is a
/// minimax fit of that tail's logarithm, which leaves the result within 1e-7.
HWY_INLINE V gelu(V x) {
  const V size = at_most(6, hn::Abs(x));
  V series = hn::MulAdd(all(5.52698475e-06F), size, all(-2.64784321e-05F));
  series = hn::MulAdd(series, size, all(-0.000517612323F));
  series = hn::MulAdd(series, size, all(0.0075491732F));
  series = hn::MulAdd(series, size, all(-0.0528185666F));
  series = hn::MulAdd(series, size, all(-0.459109962F));
  series = hn::MulAdd(series, size, all(-1.15111482F));
  series = hn::MulAdd(series, size, all(-1));
  return hn::NegMulAdd(size, power_of_two(series), at_least(0, x));
}

void activate_row(Activation activation, const float* input, int64_t count, float* output) {
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    const V x = part.load(input + i);
    part.store(activation == Activation::kGelu ? gelu(x) : activated(activation, x), output + i);
  });
  activate_if_smooth(activation, output, count);
}

/// Calls `body(index, Whole or Part, chain)` for the vectors that cover [0, count). Neighbours are
/// in different chains, so that a running result does not wait for the one before.
constexpr int kChains = 4;
template <class Body>
HWY_INLINE void each_vector_in_chains(int64_t count, const Body& body) {
  int64_t first = 0;
  for (; first + kChains * kLanes <= count; first += kChains * kLanes) {
    BOXCAR_UNROLL
    for (int chain = 0; chain < kChains; ++chain) body(first + chain * kLanes, Whole{}, chain);
  }
  each_vector(first, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA { body(i, part, 0); });
}

float exponentials(const float* input, int64_t count, float scale, float* output) {
  V tops[kChains];
  for (V& top : tops) top = all(std::numeric_limits<float>::lowest());
  each_vector_in_chains(count, [&](int64_t i, auto part, int chain) BOXCAR_INLINE_LAMBDA {
    tops[chain] = hn::Max(tops[chain], part.or_else(part.load(input + i), tops[chain]));
  });
  const V largest =
      hn::MaxOfLanes(Floats(), hn::Max(hn::Max(tops[0], tops[1]), hn::Max(tops[2], tops[3])));
  const V in_base_two = all(scale * std::numbers::log2e_v<float>);
  V total = all(0);
  each_vector_in_chains(count, [&](int64_t i, auto part, int) BOXCAR_INLINE_LAMBDA {
    const V weight = power_of_two((part.load(input + i) - largest) * in_base_two);
    total = total + part.or_else(weight, all(0));
    part.store(weight, output + i);
  });
  return sum_of(total);
}

void scale_row(const float* input, int64_t count, float factor, float* output) {
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    part.store(part.load(input + i) * all(factor), output + i);
  });
}

void softmax_of_columns(const float* input, int64_t rows, int64_t stride, int64_t count,
                        float* output) {
  each_vector(0, count, [&](int64_t first, auto part) BOXCAR_INLINE_LAMBDA {
    const int64_t end = first + rows * stride;
    V largest = all(std::numeric_limits<float>::lowest());
    for (int64_t i = first; i < end; i += stride) largest = hn::Max(largest, part.load(input + i));
    V total = all(0);
    for (int64_t i = first; i < end; i += stride) {
      const V weight = exponential(part.load(input + i) - largest);
      total = total + weight;
      part.store(weight, output + i);
    }
    const V share = all(1) / total;
    for (int64_t i = first; i < end; i += stride)
      part.store(part.load(output + i) * share, output + i);
  });
}

void layer_norm(const float* input, int64_t count, const float* scale, const float* bias,
                float epsilon, float* output) {
  V total = all(0);
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    total = total + part.load(input + i);
  });
  const V mean = all(sum_of(total) / static_cast<float>(count));
  V squares = all(0);
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    const V centred = part.or_else(part.load(input + i) - mean, all(0));
    squares = hn::MulAdd(centred, centred, squares);
  });
  const V unit = all(1 / std::sqrt(sum_of(squares) / static_cast<float>(count) + epsilon));
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    const V normal = (part.load(input + i) - mean) * unit;
    part.store(hn::MulAdd(normal, part.load(scale + i), part.load(bias + i)), output + i);
  });
}

void column_sums(const float* input, int64_t rows, int64_t count, float* sums, float* squares) {
  std::fill_n(sums, count, 0.0F);
  std::fill_n(squares, count, 0.0F);
  for (int64_t at = count; at < rows * count; at += count) {
    each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
      const V difference = part.load(input + at + i) - part.load(input + i);
      part.store(part.load(sums + i) + difference, sums + i);
      part.store(hn::MulAdd(difference, difference, part.load(squares + i)), squares + i);
    });
  }
}

void normalize_columns(const float* input, int64_t rows, int64_t count, const float* means,
                       const float* scales, const float* biases, float* output) {
  for (int64_t at = 0; at < rows * count; at += count) {
    each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
      const V centred = part.load(input + at + i) - part.load(means + i);
      part.store(hn::MulAdd(centred, part.load(scales + i), part.load(biases + i)),
                 output + at + i);
    });
  }
}

void weigh_rows(const float* input, int64_t rows, int64_t count, const float* weights, float bias,
                float* output) {
  for (int64_t row = 0; row < rows; ++row, input += count) {
    V sums[kChains];
    for (V& sum : sums) sum = all(0);
    each_vector_in_chains(count, [&](int64_t i, auto part, int chain) BOXCAR_INLINE_LAMBDA {
      sums[chain] = hn::MulAdd(part.load(input + i), part.load(weights + i), sums[chain]);
    });
    output[row] = bias + sum_of((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
}

void largest_of_rows(const float* input, int64_t rows, int64_t count, float* output) {
  for (int64_t row = 0; row < rows; ++row, input += count) {
    V largest = all(input[0]);
    auto unordered = hn::FirstN(Floats(), 0);
    each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
      const V x = part.or_else(part.load(input + i), largest);
      largest = hn::Max(largest, x);
      unordered = hn::Or(unordered, hn::IsNaN(x));
    });
    output[row] = hn::AllFalse(Floats(), unordered) ? hn::GetLane(hn::MaxOfLanes(Floats(), largest))
                                                    : std::numeric_limits<float>::quiet_NaN();
  }
}

RowLoops loops() {
  return {
      add,        multiply,    scale_row,         activate_row, exponentials,   softmax_of_columns,
      layer_norm, column_sums, normalize_columns, weigh_rows,   largest_of_rows};
}

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
RowLoops row_loops(InstructionSet set) { return BOXCAR_FOR_SET(set, loops); }
}  // namespace boxcar::simd
#endif
