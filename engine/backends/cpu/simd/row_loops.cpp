#include <cmath>
#include <limits>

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

void activate_row(Activation activation, const float* input, int64_t count, float* output) {
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    part.store(activated(activation, part.load(input + i)), output + i);
  });
}

void softmax(const float* input, int64_t count, float scale, float* output) {
  V largest = all(std::numeric_limits<float>::lowest());
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    largest = hn::Max(largest, part.or_else(part.load(input + i), largest));
  });
  largest = hn::MaxOfLanes(Floats(), largest);
  V total = all(0);
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    const V weight = exponential((part.load(input + i) - largest) * all(scale));
    total = total + part.or_else(weight, all(0));
    part.store(weight, output + i);
  });
  const V share = all(1 / sum_of(total));
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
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

RowLoops loops() { return {add, multiply, activate_row, softmax, layer_norm}; }

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
RowLoops row_loops(InstructionSet set) { return BOXCAR_FOR_SET(set, loops); }
}  // namespace boxcar::simd
#endif
