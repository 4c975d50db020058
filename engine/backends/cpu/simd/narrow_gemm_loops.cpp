#include "engine/backends/cpu/simd/narrow.h"
#include "engine/backends/cpu/simd/neon_dot.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/narrow_gemm_loops.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/sparse-inl.h"
#include "engine/backends/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {
namespace {

// The multiplies are in assembly. VNNI and bf16 would otherwise each take a target of their own,
// and GCC moves every sum to another register and back around their intrinsics.
#undef BOXCAR_DOT
#if HWY_TARGET == HWY_AVX3
#define BOXCAR_DOT(name) asm(name " %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw))
#elif HWY_TARGET == HWY_AVX2
#define BOXCAR_DOT(name) asm("%{vex%} " name " %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw))
#endif

template <Words kWords>
struct NarrowFactors {
  static constexpr bool kFinishes = false;
  static constexpr bool kTwoAtOnce = kWords == Words::kShorts && HWY_TARGET == HWY_AVX2;

  /// Both multiplies before both sums, which then less often take a multiplier's turn.
  static HWY_INLINE void multiply_add_two(V a, V first, V second, V* sums) {
    V pairs;
    asm("vpmaddwd %4, %2, %3; vpmaddwd %5, %2, %2; vpaddd %3, %0, %0; vpaddd %2, %1, %1"
        : "+x"(sums[0].raw), "+x"(sums[1].raw), "+&x"(a.raw), "=&x"(pairs.raw)
        : "x"(first.raw), "x"(second.raw));
  }

  static HWY_INLINE auto is_zero(V words) {
    return hn::RebindMask(Floats(), hn::Eq(hn::BitCast(Ints(), words), hn::Zero(Ints())));
  }

  static HWY_INLINE V multiply_add(V a, V b, V sum) {
#ifdef BOXCAR_DOT
    if constexpr (kWords == Words::kBytes) BOXCAR_DOT("vpdpbusd");
    if constexpr (kWords == Words::kVnniShorts) BOXCAR_DOT("vpdpwssd");
    if constexpr (kWords == Words::kBF16) BOXCAR_DOT("vdpbf16ps");
    // Not vpmaddubsw, which takes bytes as they lie, and saturates.
    if constexpr (kWords == Words::kShorts) {
      V pairs;
      asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
          : "+v"(sum.raw), "=&v"(pairs.raw)
          : "v"(a.raw), "vm"(b.raw));
    }
    return sum;
#else
    const hn::RebindToSigned<Floats> ints;
    const hn::Repartition<int16_t, Floats> shorts;
    auto others = hn::Zero(ints);
    const auto some = hn::ReorderWidenMulAccumulate(ints, hn::BitCast(shorts, a),
                                                    hn::BitCast(shorts, b), hn::Zero(ints), others);
    return hn::BitCast(Floats(), hn::BitCast(ints, sum) + hn::RearrangeToOddPlusEven(some, others));
#endif
  }
};

/// Calls `convert(from, to)` for each kStep elements, of which the last are filled up with zeros.
template <int64_t kStep, class Element, class Convert>
HWY_INLINE void to_halves(const void* row, int64_t count, float* words, const Convert& convert) {
  const auto* from = static_cast<const Element*>(row);
  int64_t done = 0;
  for (; done + kStep <= count; done += kStep) convert(from + done, words + done / 2);
  if (done == count) return;
  Element rest[kStep] = {};
  std::memcpy(rest, from + done, (count - done) * sizeof(Element));
  convert(rest, words + done / 2);
}

void widen_codes(const void* row, int64_t count, float* words) {
  using Shorts = hn::Repartition<int16_t, Floats>;
  to_halves<2 * kLanes, uint8_t>(
      row, count, words, [](const uint8_t* from, float* to) BOXCAR_INLINE_LAMBDA {
        const auto codes = hn::LoadU(hn::Rebind<uint8_t, Shorts>(), from);
        store(hn::BitCast(Floats(), hn::PromoteTo(Shorts(), codes)), to);
      });
}

#if HWY_TARGET == HWY_AVX3
void narrow_floats(const void* row, int64_t count, float* words) {
  to_halves<2 * kLanes, float>(row, count, words,
                               [](const float* from, float* to) BOXCAR_INLINE_LAMBDA {
                                 V both;
                                 asm("vcvtne2ps2bf16 %1, %2, %0"
                                     : "=v"(both.raw)
                                     : "v"(load(from).raw), "v"(load(from + kLanes).raw));
                                 store(both, to);
                               });
}
#endif

template <Words kWords>
NarrowGemmLoops loops_of(decltype(NarrowGemmLoops::make_words) make_words) {
  // Two instructions for each weight leave time to load it.
  constexpr float kSparseBelow = kWords == Words::kShorts && kLanes < 16 ? 0.8F : kWorthItBelow;
  return {{kLanes, kPanelWidth, multiply_rows<NarrowFactors<kWords>>},
          sparse_loops_of<NarrowFactors<kWords>>(kSparseBelow),
          make_words};
}

NarrowGemmLoops loops_for([[maybe_unused]] Words words) {
#if HWY_TARGET == HWY_AVX3
  if (words == Words::kBF16) return loops_of<Words::kBF16>(narrow_floats);
#endif
#ifdef BOXCAR_DOT
  if (words == Words::kBytes) return loops_of<Words::kBytes>(nullptr);
  if (words == Words::kVnniShorts) return loops_of<Words::kVnniShorts>(widen_codes);
#elif HWY_ARCH_ARM_A64
  // Skipping zeros takes a load for each multiply, and the dense loop has one for three.
  if (words == Words::kBytes) return {neon_dot_loops(), {}, nullptr};
#endif
  return loops_of<Words::kShorts>(widen_codes);
}

auto loops() { return &loops_for; }

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
NarrowGemmLoops narrow_gemm_loops(InstructionSet set, Words words) {
  return BOXCAR_FOR_SET(set, loops)(words);
}
}  // namespace boxcar::simd
#endif
