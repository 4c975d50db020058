#include <algorithm>

#include "engine/backends/cpu/simd/deformable.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/deformable_loops.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {
namespace {

using I = hn::Vec<Ints>;

/// NaN becomes `least`.
HWY_INLINE V within(V x, V least, V most) {
  return hn::Min(hn::IfThenElse(hn::Gt(x, least), x, least), most);
}

/// The two cells that places lie between, along one axis. A cell that is outside the level has no
/// share, and is moved inside, so that reading it needs no branch.
struct Between {
  I cells[2];
  V shares[2];
};

HWY_INLINE Between between(V place, V extent) {
  const V position = within(hn::MulAdd(place, extent, all(-0.5F)), all(-1), extent);
  const V low = hn::Floor(position);
  const V high = low + all(1);
  const V kept_low = within(low, all(0), extent - all(1));
  const V kept_high = hn::Min(high, extent - all(1));
  return {{hn::ConvertTo(Ints(), kept_low), hn::ConvertTo(Ints(), kept_high)},
          {hn::IfThenElseZero(hn::Eq(low, kept_low), high - position),
           hn::IfThenElseZero(hn::Eq(high, kept_high), position - low)}};
}

HWY_INLINE I nearest(V place, V extent) {
  return hn::ConvertTo(Ints(), within(place * extent, all(0), extent - all(1)) + all(0.5F));
}

/// Fills the query's cells and shares, a vector of points at a time.
HWY_INLINE void find_cells(const DeformableQuery& query) {
  const int64_t count = query.heads * query.points;
  each_vector(0, count, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    V x;
    V y;
    if (i + kLanes <= count) {
      hn::LoadInterleaved2(Floats(), query.places + 2 * i, x, y);
    } else {
      float rest[2 * kLanes] = {};
      std::copy(query.places + 2 * i, query.places + 2 * count, rest);
      hn::LoadInterleaved2(Floats(), rest, x, y);
    }
    const V rows = load(query.rows + i);
    const V columns = load(query.columns + i);
    const V weight = part.load(query.weights + i);
    const auto note = [&](int corner, I row, I column, V share) BOXCAR_INLINE_LAMBDA {
      const I cell =
          hn::LoadU(Ints(), query.first_cells + i) + row * hn::ConvertTo(Ints(), columns) + column;
      hn::StoreU(cell, Ints(), query.cells + corner * query.padded + i);
      store(share, query.shares + corner * query.padded + i);
    };
    if (query.discrete) return note(0, nearest(y, rows), nearest(x, columns), weight);
    const Between down = between(y, rows);
    const Between across = between(x, columns);
    BOXCAR_UNROLL
    for (int corner = 0; corner < DeformableQuery::kCorners; ++corner) {
      note(corner, down.cells[corner / 2], across.cells[corner % 2],
           weight * down.shares[corner / 2] * across.shares[corner % 2]);
    }
  });
}

/// kVectors of a head's result, from channel `c` of that head on.
template <int kCorners, int kVectors, class Access>
HWY_INLINE void sum_cells(const DeformableQuery& query, int64_t head, int64_t c, Access part) {
  // Up to eight sums, so that a multiply-add does not wait for the one before.
  constexpr int kChains = std::min(kCorners, 8 / kVectors);
  const int64_t channels = query.heads * query.width;
  const float* values = query.values + head * query.width + c;
  V sums[kChains][kVectors];
  BOXCAR_UNROLL
  for (int i = 0; i < kChains * kVectors; ++i) sums[i / kVectors][i % kVectors] = all(0);
  for (int64_t point = head * query.points; point < (head + 1) * query.points; ++point) {
    BOXCAR_UNROLL
    for (int corner = 0; corner < kCorners; ++corner) {
      const float* cell = values + query.cells[corner * query.padded + point] * channels;
      const V share = all(query.shares[corner * query.padded + point]);
      BOXCAR_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        V& sum = sums[corner % kChains][v];
        sum = hn::MulAdd(share, part.load(cell + v * kLanes), sum);
      }
    }
  }
  BOXCAR_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    BOXCAR_UNROLL
    for (int chain = 1; chain < kChains; ++chain) sums[0][v] = sums[0][v] + sums[chain][v];
    part.store(sums[0][v], query.output + head * query.width + c + v * kLanes);
  }
}

template <int kCorners>
HWY_INLINE void sum_heads(const DeformableQuery& query) {
  // Most heads have 32 channels.
  constexpr int kVectors = std::min<int>(32 / kLanes, 4);
  for (int64_t head = 0; head < query.heads; ++head) {
    int64_t done = 0;
    for (; done + kVectors * kLanes <= query.width; done += kVectors * kLanes) {
      sum_cells<kCorners, kVectors>(query, head, done, Whole{});
    }
    each_vector(done, query.width, [&](int64_t c, auto part) BOXCAR_INLINE_LAMBDA {
      sum_cells<kCorners, 1>(query, head, c, part);
    });
  }
}

void attend(const DeformableQuery& shared) {
  const DeformableQuery query = shared;  // A copy, which the stores cannot alias.
  find_cells(query);
  query.discrete ? sum_heads<1>(query) : sum_heads<DeformableQuery::kCorners>(query);
}

DeformableLoop loop() { return attend; }

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
DeformableLoop deformable_loop(InstructionSet set) { return BOXCAR_FOR_SET(set, loop); }
}  // namespace boxcar::simd
#endif
