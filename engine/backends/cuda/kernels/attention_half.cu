// Attention on the tensor cores. A warp has 16 queries, and keeps their scores in its registers.

#include "engine/backends/cuda/kernels/attention.cuh"

namespace boxcar::cuda {
namespace {

/// kWidth is a head's channels, with zeros after them.
template <Precision kHalf, int kWidth>
struct AttendInHalf : AttentionJob {
  static constexpr int kThreads = 4 * kWarp;
  /// A block's queries, and the keys of a tile.
  static constexpr int kRows = 64;
  static constexpr int kPacks = kWidth / kPack;

  /// With a spare pack, so that its rows are in different banks.
  using Tile = uint4[kRows][kPacks + 1];
  struct Shared {
    Tile queries;
    Tile keys[2];
    Tile values[2];
  };

  /// Starts to fill a tile with a matrix's rows from `first` up to `end`.
  __device__ static void start_tile(Tile& tile, const Matrices& from, int start, int first, int end,
                                    int columns, int thread) {
    const bool packed = from.data.element() != Element::kF32 && from.column_step == 1 &&
                        (start | from.row_step | columns) % kPack == 0;
    for (int i = thread; i < kRows * kPacks; i += kThreads) {
      // Neighbouring threads read neighbours in memory.
      const int row = packed ? i / kPacks : i % kRows;
      const int pack = packed ? i % kPacks : i / kRows;
      const bool inside = first + row < end && pack * kPack < columns;
      if (packed) {
        const int at = inside ? (start + (first + row) * from.row_step) / kPack + pack : 0;
        start_copy(&tile[row][pack], from.data.sixteens() + at, inside);
        continue;
      }
      Pack<kPack> values{};
#pragma unroll
      for (int c = 0; c < kPack; ++c) {
        if (inside && pack * kPack + c < columns)
          values.of[c] = from(start, first + row, pack * kPack + c);
      }
      tile[row][pack] = shortened<kHalf>(values);
    }
  }

  /// Over the four lanes that share a row of sums.
  template <class Function>
  __device__ static float across_row(float value, const Function& function) {
    return across_lanes(4, value, function);
  }

  __device__ void operator()(int block, int thread) const {
    auto& memory = shared<Shared>();
    const int lane = thread % kWarp;
    const int first_query = query_blocks.take_from(block) * kRows;
    const int matrix = block;
    const Indexer::Offsets at = starts(matrix);
    const int mask_start = mask_starts(matrix).in[1];
    const int count = counts != nullptr ? counts[matrix / heads] : length;
    const int top = thread / kWarp * 16;
    // This lane's sums are in that row and the one 8 below.
    const int own_query = first_query + top + lane / 4;

    const auto start_keys = [&](int first) {
      if (first < count) {
        start_tile(memory.keys[first / kRows % 2], k, at.in[2], first, count, depth, thread);
        start_tile(memory.values[first / kRows % 2], v, at.in[3], first, count, width, thread);
      }
      end_copy_group();
    };
    if (count > 0) start_tile(memory.queries, q, at.in[1], first_query, rows, depth, thread);
    start_keys(0);

    float largest[2] = {-INFINITY, -INFINITY};
    float totals[2] = {};
    float sums[1][kWidth / 8][4] = {};
    for (int first_key = 0; first_key < count; first_key += kRows) {
      wait_for_copies<0>();
      __syncthreads();
      start_keys(first_key + kRows);
      const Tile& keys = memory.keys[first_key / kRows % 2];
      const Tile& values = memory.values[first_key / kRows % 2];

      float scores[1][kRows / 8][4] = {};
#pragma unroll
      for (int pack = 0; pack < kPacks; pack += 2) {
        const uint4 a[] = {load_matrices(&memory.queries[top + lane % 16][pack + lane / 16])};
        uint4 b[kRows / 16];
#pragma unroll
        for (int j = 0; j < kRows / 16; ++j)
          b[j] = load_matrices(&keys[16 * j + lane % 8 + lane / 16 * 8][pack + lane / 8 % 2]);
        multiply_tiles<kHalf>(scores, a, b);
      }

#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int query = own_query + 8 * half;
        float best = largest[half];
#pragma unroll
        for (int i = 0; i < kRows / 4; ++i) {
          const int key = first_key + i / 2 * 8 + lane % 4 * 2 + i % 2;
          float& score = scores[0][i / 2][2 * half + i % 2];
          score = key < count ? score * scale : -INFINITY;
          if (mask.data.given() && key < count && query < rows)
            score += mask_term(mask_start, query, key);
          best = fmaxf(best, score);
        }
        best = across_row(best, [](float a, float b) { return fmaxf(a, b); });
        const float shift = best == -INFINITY ? 0 : best;
        const float fading = expf(largest[half] - shift);
        largest[half] = best;
        totals[half] *= fading;
#pragma unroll
        for (int i = 0; i < kRows / 4; ++i) {
          float& score = scores[0][i / 2][2 * half + i % 2];
          totals[half] += score = expf(score - shift);
        }
#pragma unroll
        for (int i = 0; i < kWidth / 4; ++i) sums[0][i / 2][2 * half + i % 2] *= fading;
      }

      // A weight goes in as two halves, its leading bits and the rest, so it loses nothing.
#pragma unroll
      for (int j = 0; j < kRows / 16; ++j) {
        uint4 b[kWidth / 16];
#pragma unroll
        for (int c = 0; c < kWidth / 16; ++c)
          b[c] = load_matrices<true>(&values[16 * j + lane % 16][2 * c + lane / 16]);
        Pack<kPack> weights;
#pragma unroll
        for (int i = 0; i < kPack; ++i) weights.of[i] = scores[0][2 * j + i / 4][i % 4];
        const uint4 leading[] = {shortened<kHalf>(weights)};
        const Pack<kPack> taken = widened<kHalf>(leading[0]);
#pragma unroll
        for (int i = 0; i < kPack; ++i) weights.of[i] -= taken.of[i];
        const uint4 rest[] = {shortened<kHalf>(weights)};
        multiply_tiles<kHalf>(sums, rest, b);
        multiply_tiles<kHalf>(sums, leading, b);
      }
    }

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int query = own_query + 8 * half;
      const float total = across_row(totals[half], [](float a, float b) { return a + b; });
#pragma unroll
      for (int i = 0; i < kWidth / 4; ++i) {
        const int channel = i / 2 * 8 + lane % 4 * 2 + i % 2;
        if (query >= rows || channel >= width) continue;
        y.data.set_real(at.in[0] + query * y.row_step + channel * y.column_step,
                        total != 0 ? sums[0][i / 2][2 * half + i % 2] / total : 0);
      }
    }
  }

  Divisor query_blocks;
};

template <Precision kHalf, int kWidth>
void launch(const AttentionJob& job, Stream& stream) {
  using Body = AttendInHalf<kHalf, kWidth>;
  const int64_t query_blocks = ceil_div(job.rows, Body::kRows);
  for_each_block(stream, job.starts.count * query_blocks, Body{job, query_blocks});
}

template <Precision kHalf>
void launch(const AttentionJob& job, Stream& stream) {
  if (std::max(job.depth, job.width) <= 32) return launch<kHalf, 32>(job, stream);
  launch<kHalf, kWidestHalfHead>(job, stream);
}

}  // namespace

void attend_on_tensor_cores(const AttentionJob& job, Precision half, Stream& stream) {
  half == Precision::kF16 ? launch<Precision::kF16>(job, stream)
                          : launch<Precision::kBF16>(job, stream);
}

}  // namespace boxcar::cuda
