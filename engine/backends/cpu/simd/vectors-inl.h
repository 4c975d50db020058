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

using Ints = hn::RebindToSigned<Floats>;
using Bytes = hn::Rebind<uint8_t, Floats>;

HWY_INLINE V floats_of(hn::Vec<Ints> ints) { return hn::ConvertTo(Floats(), ints); }
HWY_INLINE V floats_of(hn::Vec<Bytes> bytes) { return floats_of(hn::PromoteTo(Ints(), bytes)); }
HWY_INLINE hn::Vec<Bytes> bytes_of(V vector) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_maskz_cvtepi32_epi8(0xFFFF, _mm512_maskz_cvtps_epi32(0xFFFF, vector.raw))};
#else
  // Beside 2^23 there is no room for a fraction, and the low bits are the whole number.
  return hn::TruncateTo(Bytes(),
                        hn::BitCast(hn::RebindToUnsigned<Floats>(), vector + all(0x1p23F)));
#endif
}

/// Asks for the line `offset` elements past `base`, which need not be inside any buffer.
template <class Element>
HWY_INLINE void prefetch(const Element* base, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset * sizeof(Element);
  __builtin_prefetch(reinterpret_cast<void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

/// Access to a whole vector, and below, to the first lanes of one. In memory its numbers may be
/// int32 or bytes; those to be stored as bytes are rounded, and must be within 0 to 255.
struct Whole {
  HWY_INLINE V load(const float* from) const { return hn::LoadU(Floats(), from); }
  HWY_INLINE V load(const int32_t* from) const { return floats_of(hn::LoadU(Ints(), from)); }
  HWY_INLINE V load(const uint8_t* from) const { return floats_of(hn::LoadU(Bytes(), from)); }
  HWY_INLINE void store(V vector, float* to) const { hn::StoreU(vector, Floats(), to); }
  HWY_INLINE void store(V vector, uint8_t* to) const { hn::StoreU(bytes_of(vector), Bytes(), to); }
  HWY_INLINE V or_else(V vector, V /*rest*/) const { return vector; }
};

struct Part {
  size_t count;

#if HWY_MEM_OPS_MIGHT_FAULT
  template <class Element>
  HWY_INLINE V load(const Element* from) const {
    Element lanes[kLanes] = {};
    std::memcpy(lanes, from, count * sizeof(Element));
    return Whole().load(lanes);
  }
  template <class Element>
  HWY_INLINE void store(V vector, Element* to) const {
    Element lanes[kLanes];
    Whole().store(vector, lanes);
    std::memcpy(to, lanes, count * sizeof(Element));
  }
#else
  HWY_INLINE V load(const float* from) const {
    return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
  }
  template <class Integer>
  HWY_INLINE V load(const Integer* from) const {
    const hn::Rebind<Integer, Floats> tag;
    return floats_of(hn::MaskedLoad(hn::FirstN(tag, count), tag, from));
  }
  HWY_INLINE void store(V vector, float* to) const {
    hn::BlendedStore(vector, hn::FirstN(Floats(), count), Floats(), to);
  }
  HWY_INLINE void store(V vector, uint8_t* to) const {
    hn::BlendedStore(bytes_of(vector), hn::FirstN(Bytes(), count), Bytes(), to);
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

// These let a NaN in `x` through. x86 does that for its second operand, and Highway's NEON never.
#if HWY_ARCH_ARM_A64
HWY_INLINE V at_least(float least, V x) { return V(vmaxq_f32(all(least).raw, x.raw)); }
HWY_INLINE V at_most(float most, V x) { return V(vminq_f32(all(most).raw, x.raw)); }
#else
HWY_INLINE V at_least(float least, V x) { return hn::Max(all(least), x); }
HWY_INLINE V at_most(float most, V x) { return hn::Min(all(most), x); }
#endif
HWY_INLINE V clamp(V x, float least, float most) { return at_most(most, at_least(least, x)); }

constexpr bool is_smooth(Activation activation) {
  return activation == Activation::kSigmoid || activation == Activation::kSilu;
}

/// For all but the smooth ones.
HWY_INLINE V activated(Activation activation, V x) {
  if (activation == Activation::kNone) return x;
  if (activation == Activation::kRelu) return at_least(0, x);
  if (is_smooth(activation)) return x;
  const V gate = clamp(x + all(3), 0, 6) * all(1.0F / 6);
  return activation == Activation::kHardSwish ? x * gate : gate;
}

/// e^x for x up to 88, within two units in the last place. It stops at e^-80, short of the
/// denormals, on which some processors are a hundred times slower.
HWY_INLINE V exponential(V x) {
  x = at_least(-80, x);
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
  const auto bias = hn::Set(Ints(), 127);
  return series * hn::BitCast(Floats(), hn::ShiftLeft<23>(exponent + bias));
}

/// 2^x for x up to 100, within three parts in ten million. Like exponential(), it stops short of
/// the denormals.
HWY_INLINE V power_of_two(V x) {
  x = at_least(-100, x);
  // Adding this rounds x to a whole number, and leaves that and the exponent's bias in the low
  // bits.
  const V rounder = all(0x1.8p23F + 127);
  const V shifted = x + rounder;
  const V r = x - (shifted - rounder);
  V series = hn::MulAdd(all(0.00132647269F), r, all(0.00967151266F));
  series = hn::MulAdd(series, r, all(0.0555073374F));
  series = hn::MulAdd(series, r, all(0.240222421F));
  series = hn::MulAdd(series, r, all(0.693146978F));
  series = hn::MulAdd(series, r, all(1));
  const auto bits = hn::BitCast(hn::RebindToSigned<Floats>(), shifted);
  return series * hn::BitCast(Floats(), hn::ShiftLeft<23>(bits));
}

/// 1 + e^-x, which stays small enough that no quotient is a denormal.
HWY_INLINE V logistic_divisor(V x) {
  const V power = at_most(100, x * all(-1.44269504F));
#if HWY_TARGET == HWY_AVX3
  // One instruction takes the fraction above the floor, and another scales by the floor.
  constexpr __mmask16 kAll = 0xFFFF;
  const V r{_mm512_maskz_reduce_ps(kAll, power.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
  V series = hn::MulAdd(all(0.00186713052F), r, all(0.00901702885F));
  series = hn::MulAdd(series, r, all(0.0557999127F));
  series = hn::MulAdd(series, r, all(0.240164444F));
  series = hn::MulAdd(series, r, all(0.693151295F));
  series = hn::MulAdd(series, r, all(1));
  return all(1) + V{_mm512_maskz_scalef_ps(kAll, series.raw, power.raw)};
#else
  return all(1) + power_of_two(power);
#endif
}

HWY_INLINE V smoothly_activated(Activation activation, V x) {
  return (activation == Activation::kSilu ? x : all(1)) / logistic_divisor(x);
}

/// Calls `body(activate)` with a function for this activation, so that its loop has no branch.
template <class Body>
HWY_INLINE void with_activation(Activation activation, const Body& body) {
  if (activation == Activation::kNone) {
    body([](V x) BOXCAR_INLINE_LAMBDA { return x; });
  } else if (activation == Activation::kRelu) {
    body([](V x) BOXCAR_INLINE_LAMBDA { return at_least(0, x); });
  } else if (activation == Activation::kSilu) {
    body([](V x) BOXCAR_INLINE_LAMBDA { return x / logistic_divisor(x); });
  } else if (activation == Activation::kSigmoid) {
    body([](V x) BOXCAR_INLINE_LAMBDA { return all(1) / logistic_divisor(x); });
  } else {
    const bool swish = activation == Activation::kHardSwish;
    body([swish](V x) BOXCAR_INLINE_LAMBDA {
      return (swish ? x : all(1)) * (clamp(x + all(3), 0, 6) * all(1.0F / 6));
    });
  }
}

HWY_INLINE void activate_if_smooth(Activation activation, float* values, int64_t count) {
  if (!is_smooth(activation)) return;
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    part.store(smoothly_activated(activation, part.load(values + i)), values + i);
  });
}

template <int kVectors, class As, class Element, class Access>
HWY_INLINE void weigh(std::span<const Element* const> pixels, const float* weights, int64_t c,
                      Access part, float* output) {
  V sums[kVectors];
  BOXCAR_UNROLL
  for (V& sum : sums) sum = all(0);
  for (size_t i = 0; i < pixels.size(); ++i) {
    const auto* pixel = reinterpret_cast<const As*>(pixels[i]);
    BOXCAR_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[v] = hn::MulAdd(all(weights[i]), part.load(pixel + c + v * kLanes), sums[v]);
    }
  }
  BOXCAR_UNROLL
  for (int v = 0; v < kVectors; ++v) part.store(sums[v], output + c + v * kLanes);
}

/// The pixels' elements are read as `As`.
template <class Element, class As = Element>
void weighted_sum(std::span<const Element* const> pixels, const float* weights, int64_t channels,
                  float* output) {
  constexpr int kVectors = 8;
  int64_t done = 0;
  for (; done + kVectors * kLanes <= channels; done += kVectors * kLanes) {
    weigh<kVectors, As>(pixels, weights, done, Whole{}, output);
  }
  each_vector(done, channels, [&](int64_t c, auto part) BOXCAR_INLINE_LAMBDA {
    weigh<1, As>(pixels, weights, c, part, output);
  });
}

}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
