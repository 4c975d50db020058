#include "engine/backends/cpu/simd/amx.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/amx_rows.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {
namespace {

// A store may reach past its run, where the next run or the zeros then overwrite it.
void copy_rows(const GemmRows& shared, int64_t rows, float* to, int64_t stride) {
  const GemmRows job = shared;  // A copy, which the stores cannot alias.
  for (int64_t row = 0; row < rows; ++row) {
    const float* corner = job.a[row % kTileRows] + row / kTileRows * job.a_step;
    float* next = to + row * stride;
    for (int64_t line = 0; line < job.lines; ++line) {
      for (int64_t run = 0; run < job.runs; ++run, next += job.depth) {
        const float* from = corner + line * job.line_stride + run * job.run_stride;
        each_vector(0, job.depth, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
          store(part.load(from + i), next + i);
        });
      }
    }
    if (job.whole_depth() % kAmxSide == 0) continue;
    for (int64_t i = 0; i < kAmxSide; i += kLanes) store(all(0), next + i);
  }
}

[[maybe_unused]] auto loop() { return &copy_rows; }

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
void copy_rows_for_amx(const GemmRows& job, int64_t rows, float* to, int64_t stride) {
  constexpr InstructionSet kSet = InstructionSet::kAvx512;
  BOXCAR_FOR_SET(kSet, loop)(job, rows, to, stride);
}
}  // namespace boxcar::simd
#endif
