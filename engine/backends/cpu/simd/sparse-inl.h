// Products that skip the zero words of their rows. `Factors` is as in tiles-inl.h, and says which
// words those are.
#if defined(BOXCAR_SIMD_SPARSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef BOXCAR_SIMD_SPARSE_INL_H_
#undef BOXCAR_SIMD_SPARSE_INL_H_
#else
#define BOXCAR_SIMD_SPARSE_INL_H_
#endif

#include <algorithm>
#include <bit>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {

// Eight sums hide a multiply-add's latency. Twelve spread a value's cost further, where their
// weights still leave room in 32 KiB of L1.
inline constexpr int kMostVectors = kLanes == 16 ? 8 : 12;
inline constexpr int kLeastVectors = 4;
// Far enough ahead for memory, and near enough that rows 4 KiB apart do not evict each other.
inline constexpr int64_t kRowsAhead = 6;

#if HWY_TARGET == HWY_AVX3
HWY_INLINE V kept_first(V vector, hn::Mask<Floats> kept, uint64_t /*bits*/) {
  return hn::Compress(vector, kept);
}
#else
// Highway's Compress has a table like this, which GCC 12 copies on every call.
inline constexpr auto kKeptLanes = [] {
  std::array<std::array<int32_t, kLanes>, 1 << kLanes> table{};
  for (int bits = 0; bits < 1 << kLanes; ++bits) {
    for (int lane = 0, count = 0; lane < kLanes; ++lane) {
      if ((bits >> lane & 1) != 0) table[bits][count++] = lane;
    }
  }
  return table;
}();

HWY_INLINE V kept_first(V vector, hn::Mask<Floats> /*kept*/, uint64_t bits) {
  return hn::TableLookupLanes(vector, hn::SetTableIndices(Floats(), kKeptLanes[bits].data()));
}
#endif

template <class Factors>
void compress(const float* row, int64_t runs, SparseRuns* into) {
  for (SparseRuns& run : std::span(into, runs)) {
    float* values = run.values;
    uint64_t mask = 0;
    BOXCAR_UNROLL
    for (int64_t i = 0; i < kSparseDepth; i += kLanes) {
      const V vector = load(row + i);
      const auto kept = hn::Not(Factors::is_zero(vector));
      uint64_t bits = 0;
      hn::StoreMaskBits(Floats(), kept, reinterpret_cast<uint8_t*>(&bits));
      mask |= bits << i;
      store(kept_first(vector, kept, bits), values);
      values += std::popcount(bits);
    }
    *run.masks++ = mask;
    run.values = values;
    row += kSparseDepth;
  }
}

template <int kVectors, class Body>
HWY_INLINE void each_sum(const Body& body) {
  BOXCAR_UNROLL
  for (int v = 0; v < kVectors; ++v) body(v);
}

template <int kVectors>
HWY_INLINE void prefetch_sums(const float* row, int64_t offset) {
  BOXCAR_UNROLL
  for (int64_t i = 0; i < kVectors * kLanes; i += kWidestLanes) prefetch(row, offset + i);
}

template <class Factors, int kVectors>
HWY_NOINLINE void multiply_runs(const SparseBlock& shared) {
  constexpr int kPanels = kVectors / kPanelVectors;
  constexpr int64_t kPanelFloats = kSparseDepth * kPanelWidth;
  const SparseBlock job = shared;  // A copy, which the stores cannot alias.
  const float* panels[kPanels];
  BOXCAR_UNROLL
  for (int p = 0; p < kPanels; ++p) panels[p] = job.b + p * job.panel_stride;
  const float* value = job.a.values;
  const int64_t share = (kPanelFloats / kWidestLanes + job.rows - 1) / job.rows * kWidestLanes;
  int64_t fetched = 0;

  for (int64_t row = 0; row < job.rows; ++row) {
    for (const int64_t end = std::min(kPanelFloats, fetched + share); fetched < end;
         fetched += kWidestLanes) {
      BOXCAR_UNROLL
      for (int p = 0; p < kPanels; ++p) prefetch(job.next_b, p * job.panel_stride + fetched);
    }

    V sums[kVectors];
    const float* start = job.start + row * job.start_stride;
    each_sum<kVectors>([&](int v) BOXCAR_INLINE_LAMBDA { sums[v] = load(start + v * kLanes); });
    if (Factors::kFinishes && job.residual != nullptr) {
      prefetch_sums<kVectors>(job.residual[std::min(row + kRowsAhead, job.rows - 1)], job.column);
      const float* term = job.residual[row] + job.column;
      each_sum<kVectors>([&](int v) BOXCAR_INLINE_LAMBDA { sums[v] += load(term + v * kLanes); });
    }
    float* c = job.c + row * job.c_stride;
    if (job.last) prefetch_sums<kVectors>(c, kRowsAhead * job.c_stride);

    for (uint64_t mask = job.a.masks[row]; mask != 0; mask &= mask - 1) {
      const int64_t at = std::countr_zero(mask) * kPanelWidth;
      const V a = all(*value++);
      each_sum<kVectors>([&](int v) BOXCAR_INLINE_LAMBDA {
        const V weight = load(panels[v / kPanelVectors] + at + v % kPanelVectors * kLanes);
        sums[v] = Factors::multiply_add(a, weight, sums[v]);
      });
    }

    if (Factors::kFinishes && job.last && job.activation != Activation::kNone) {
      each_sum<kVectors>(
          [&](int v) BOXCAR_INLINE_LAMBDA { sums[v] = activated(job.activation, sums[v]); });
    }
    each_sum<kVectors>([&](int v) BOXCAR_INLINE_LAMBDA { store(sums[v], c + v * kLanes); });
    if (Factors::kFinishes && job.last) activate_if_smooth(job.activation, c, kVectors * kLanes);
  }
}

template <class Factors, int kVectors = kMostVectors>
void multiply_block(const SparseBlock& job) {
  if (job.columns == kVectors * kLanes) return multiply_runs<Factors, kVectors>(job);
  if constexpr (kVectors > kLeastVectors) multiply_block<Factors, kVectors - kLeastVectors>(job);
}

// A sum that takes every other weight from L1 is bound by loads, which costs more where the vectors
// are wide and the sums few.
inline constexpr float kWorthItBelow = kLanes == 16 ? 0.45F : 0.62F;

template <class Factors>
SparseLoops sparse_loops_of(float worth_it_below = kWorthItBelow) {
  return {kLeastVectors * kLanes, kMostVectors * kLanes, worth_it_below, compress<Factors>,
          multiply_block<Factors>};
}

}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
