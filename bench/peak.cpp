#include "bench/peak.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/peak.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {

int64_t spin() {
  constexpr int kSums = 12;  // More than two units with a latency of five can have in flight.
  constexpr int64_t kSteps = 100'000;
  volatile float opaque = 0.5F;
  const V half = all(opaque);
  V sums[kSums];
  BOXCAR_UNROLL
  for (V& sum : sums) sum = all(opaque);
  for (int64_t step = 0; step < kSteps; ++step) {
    BOXCAR_UNROLL
    for (V& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
  BOXCAR_UNROLL
  for (const V& sum : sums) opaque = hn::GetLane(sum);
  return kSums * kSteps * kLanes;
}

}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
int64_t boxcar::multiply_in_registers(InstructionSet set) {
  using namespace simd;
  return BOXCAR_FOR_SET(set, spin);
}
#endif
