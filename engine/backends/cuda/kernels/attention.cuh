#pragma once

#include "engine/backends/cuda/kernels/indexing.cuh"

// In both kernels for attention, a block takes a few queries through all the keys, a tile at a
// time, and rescales its sums as the largest score grows. So scores never leave the multiprocessor.

namespace boxcar::cuda {

/// One of each matrix of a batch.
struct Matrices {
  __device__ float operator()(int start, int row, int column) const {
    return data.real(start + row * row_step + column * column_step);
  }

  Data data;
  int row_step = 0;
  int column_step = 0;
};

struct AttentionJob {
  __device__ float mask_term(int start, int row, int key) const {
    if (!mask.data.given()) return 0;
    const auto term = mask.data.get<float>(start + row * mask.row_step + key * mask.column_step);
    if (mask.data.element() != Element::kBool) return term;
    return term != 0 ? 0 : -INFINITY;
  }

  Indexer starts;       ///< Of y, q, k and v.
  Indexer mask_starts;  ///< Of y and the mask.
  Matrices y;
  Matrices q;
  Matrices k;  ///< A row for each key, like the values.
  Matrices v;
  Matrices mask;
  int rows;
  int length;
  int depth;
  int width;
  float scale;
  const int32_t* counts = nullptr;
  int heads = 1;
};

/// The most channels of a head, in queries and in values, that the tensor cores' kernel takes.
inline constexpr int kWidestHalfHead = 64;

/// Its queries, keys and values are each in `half`, or are rounded to that.
void attend_on_tensor_cores(const AttentionJob& job, Precision half, Stream& stream);

}  // namespace boxcar::cuda
