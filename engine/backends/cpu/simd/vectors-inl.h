// What the inner loops share. Highway includes this once for each target.
#if defined(BOXCAR_SIMD_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef BOXCAR_SIMD_VECTORS_INL_H_
#undef BOXCAR_SIMD_VECTORS_INL_H_
#else
#define BOXCAR_SIMD_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstring>

#include "engine/backends/cpu/simd/simd.h"

/// Calls `function` as compiled for `set`. A backend keeps to one set, which its packed weights
/// depend on, so Highway's process-wide choice is not used.
#if HWY_ARCH_X86
#define BOXCAR_FOR_SET(set, function)                    \
  ((set) == InstructionSet::kAvx512 ? N_AVX3::function() \
   : (set) == InstructionSet::kAvx2 ? N_AVX2::function() \
                                    : HWY_STATIC_DISPATCH(function)())
#else
#define BOXCAR_FOR_SET(set, function) ((void)(set), HWY_STATIC_DISPATCH(function)())
#endif

#define BOXCAR_UNROLL _Pragma("GCC unroll 16")
#undef BOXCAR_INLINE_LAMBDA
#define BOXCAR_INLINE_LAMBDA __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());
/// The width of packed weights; see kTileRows.
inline constexpr int kPanelVectors = kLanes == 16 ? 4 : 2;
inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes;

HWY_INLINE V all(float value) { return hn::Set(Floats(), value); }
HWY_INLINE V load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(V vector, float* to) { hn::StoreU(vector, Floats(), to); }
HWY_INLINE float sum_of(V vector) { return hn::GetLane(hn::SumOfLanes(Floats(), vector)); }

/// Asks for the line `offset` floats past `base`, which need not be inside any buffer.
HWY_INLINE void prefetch(const float* base, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset * sizeof(float);
  __builtin_prefetch(reinterpret_cast<void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

/// Access to a whole vector, and below, to the first lanes of one.
struct Whole {
  HWY_INLINE V load(const float* from) const { return hn::LoadU(Floats(), from); }
  HWY_INLINE void store(V vector, float* to) const { hn::StoreU(vector, Floats(), to); }
  HWY_INLINE V or_else(V vector, V /*rest*/) const { return vector; }
};

struct Part {
  size_t count;

#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_INLINE V load(const float* from) const {
    float lanes[kLanes] = {};
    std::memcpy(lanes, from, count * sizeof(float));
    return hn::LoadU(Floats(), lanes);
  }
  HWY_INLINE void store(V vector, float* to) const {
    float lanes[kLanes];
    hn::StoreU(vector, Floats(), lanes);
    std::memcpy(to, lanes, count * sizeof(float));
  }
#else
  HWY_INLINE V load(const float* from) const {
    return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
  }
  HWY_INLINE void store(V vector, float* to) const {
    hn::BlendedStore(vector, hn::FirstN(Floats(), count), Floats(), to);
  }
#endif
  HWY_INLINE V or_else(V vector, V rest) const {
    return hn::IfThenElse(hn::FirstN(Floats(), count), vector, rest);
  }
};

/// Calls `body(index, Whole or Part)` for the vectors that cover [first, end).
template <class Body>
HWY_INLINE void each_vector(int64_t first, int64_t end, const Body& body) {
  for (; first + kLanes <= end; first += kLanes) body(first, Whole{});
  if (first < end) body(first, Part{static_cast<size_t>(end - first)});
}

// In Min and Max the data goes second, where x86 lets a NaN through.
HWY_INLINE V clamp(V x, float least, float most) {
  return hn::Min(all(most), hn::Max(all(least), x));
}

constexpr bool is_smooth(Activation activation) {
  return activation == Activation::kSigmoid || activation == Activation::kSilu;
}

/// A smooth activation is too long to repeat for each register of a tile. This leaves it out, and
/// activate_if_smooth() follows while the results are still in L1.
HWY_INLINE V activated(Activation activation, V x) {
  if (activation == Activation::kNone) return x;
  if (activation == Activation::kRelu) return hn::Max(all(0), x);
  if (is_smooth(activation)) return x;
  const V gate = clamp(x + all(3), 0, 6) * all(1.0F / 6);
  return activation == Activation::kHardSwish ? x * gate : gate;
}

/// e^x for x up to 88, within two units in the last place. It stops at e^-80, short of the
/// denormals, on which some processors are a hundred times slower.
HWY_INLINE V exponential(V x) {
  x = hn::Max(all(-80), x);
  const auto exponent = hn::NearestInt(x * all(1.44269504F));
  const V whole = hn::ConvertTo(Floats(), exponent);
  // ln 2 in two parts, the first of which multiplies exactly.
  const V r = hn::MulAdd(whole, all(2.12194440e-4F), hn::MulAdd(whole, all(-0.693359375F), x));
  V series = hn::MulAdd(all(1.0F / 720), r, all(1.0F / 120));
  series = hn::MulAdd(series, r, all(1.0F / 24));
  series = hn::MulAdd(series, r, all(1.0F / 6));
  series = hn::MulAdd(series, r, all(0.5F));
  series = hn::MulAdd(series, r, all(1));
  series = hn::MulAdd(series, r, all(1));
  const auto bias = hn::Set(hn::RebindToSigned<Floats>(), 127);
  return series * hn::BitCast(Floats(), hn::ShiftLeft<23>(exponent + bias));
}

HWY_INLINE void activate_if_smooth(Activation activation, float* values, int64_t count) {
  if (!is_smooth(activation)) return;
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    const V x = part.load(values + i);
    const V divisor = all(1) + exponential(hn::Min(all(80), hn::Neg(x)));
    part.store((activation == Activation::kSilu ? x : all(1)) / divisor, values + i);
  });
}

}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
