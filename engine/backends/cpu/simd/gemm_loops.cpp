#include "engine/backends/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/gemm_loops.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/sparse-inl.h"
#include "engine/backends/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {
namespace {

struct FloatFactors {
  static constexpr bool kFinishes = true;
  static constexpr bool kTwoAtOnce = false;
  static HWY_INLINE V multiply_add(V a, V b, V sum) { return hn::MulAdd(a, b, sum); }
  static HWY_INLINE auto is_zero(V words) { return hn::Eq(words, all(0)); }
};

GemmLoops loops() { return {kLanes, kPanelWidth, multiply_rows<FloatFactors>}; }
SparseLoops sparse() { return sparse_loops_of<FloatFactors>(); }

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
GemmLoops gemm_loops(InstructionSet set) { return BOXCAR_FOR_SET(set, loops); }
SparseLoops sparse_loops(InstructionSet set) { return BOXCAR_FOR_SET(set, sparse); }
}  // namespace boxcar::simd
#endif
