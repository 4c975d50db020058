#include "engine/backends/cpu/simd/narrow.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/narrow_gemm_loops.cpp"
#include <hwy/foreach_target.h>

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
          : "v"(a.raw), "v"(b.raw));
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
GemmLoops gemm_of() {
  return {kLanes, kPanelWidth, multiply_rows<NarrowFactors<kWords>>};
}

NarrowGemmLoops loops_for([[maybe_unused]] Words words) {
#if HWY_TARGET == HWY_AVX3
  if (words == Words::kBF16) return {gemm_of<Words::kBF16>(), narrow_floats};
#endif
#ifdef BOXCAR_DOT
  if (words == Words::kBytes) return {gemm_of<Words::kBytes>(), nullptr};
  if (words == Words::kVnniShorts) return {gemm_of<Words::kVnniShorts>(), widen_codes};
#endif
  return {gemm_of<Words::kShorts>(), widen_codes};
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
