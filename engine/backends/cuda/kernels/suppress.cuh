#pragma once

#include "engine/backends/cuda/kernels/ranking.cuh"
#include "engine/graph/ops/boxes.h"

namespace boxcar::cuda {

struct alignas(16) Entrant {
  Box box;
  float score = 0;
  int group = -1;  ///< Only boxes of one group suppress each other. With none, it takes no part.
  int label = 0;
  int source = 0;  ///< The row of the input that it came from.
};

inline constexpr int kSuppressThreads = 1024;

/// The Shared of a kernel that calls suppress().
struct SuppressMemory {
  using Mask = unsigned long long;
  static constexpr int kTile = 64;

  float4 corners[kTile];
  int groups[kTile];
  /// The later boxes that each would suppress. Its own bit says that it is out.
  Mask covers[kTile];
};

__device__ inline bool overlap(const Box& a, const Box& b, float threshold) {
  // Most pairs are apart, and dividing a zero takes a GPU's slow path.
  const bool apart = a.x1 >= b.x2 || b.x1 >= a.x2 || a.y1 >= b.y2 || b.y1 >= a.y2;
  return !(apart && threshold >= 0) && intersection_over_union(a, b) > threshold;
}

/// Greedy NMS by a whole block, over `source(0)` to `source(count - 1)`, which come best first. It
/// writes up to `most` survivors to `kept`, and returns their number to every thread.
///
/// A tile at a time is tested against the survivors so far and against itself, with all the pairs
/// shared out. What is left of the greedy pass is then a walk over one mask for each box.
template <class Source>
__device__ int suppress(const Source& source, int count, float threshold, int most, Entrant* kept) {
  using Mask = SuppressMemory::Mask;
  constexpr int kTile = SuppressMemory::kTile;
  constexpr int kParts = kSuppressThreads / kTile;
  auto& corners = shared<SuppressMemory>().corners;
  auto& groups = shared<SuppressMemory>().groups;
  auto& covers = shared<SuppressMemory>().covers;
  const auto box_at = [&](int i) {
    return Box{corners[i].x, corners[i].y, corners[i].z, corners[i].w};
  };

  const int i = static_cast<int>(threadIdx.x) % kTile;
  const int part = static_cast<int>(threadIdx.x) / kTile;
  int total = 0;
  for (int first = 0; first < count && total < most; first += kTile) {
    Entrant own;
    if (part == 0) {
      if (i < count - first) own = source(first + i);
      corners[i] = {own.box.x1, own.box.y1, own.box.x2, own.box.y2};
      groups[i] = own.group;
      covers[i] = 0;
    }
    __syncthreads();

    const Box box = box_at(i);
    const int group = groups[i];
    bool out = group < 0;
    // With no early way out, so that the loads do not wait for each other.
#pragma unroll 4
    for (int k = part; k < total; k += kParts) {
      const Entrant other = kept[k];
      if (other.group == group && overlap(other.box, box, threshold)) out = true;
    }
    Mask mask = out ? Mask{1} << i : 0;
    for (int j = i + 1 + part; j < kTile && !out; j += kParts) {
      if (groups[j] == group && overlap(box, box_at(j), threshold)) mask |= Mask{1} << j;
    }
    if (mask != 0) atomicOr(&covers[i], mask);
    __syncthreads();

    Mask gone = 0;
    for (int j = 0; j < kTile; ++j) {
      const Mask bit = Mask{1} << j;
      gone |= ((gone | covers[j]) & bit) != 0 ? bit : covers[j];
    }
    const int place = total + __popcll(~gone & ((Mask{1} << i) - 1));
    if (part == 0 && (gone >> i & 1U) == 0 && place < most) kept[place] = own;
    total = std::min(total + __popcll(~gone), most);
    __syncthreads();
  }
  return total;
}

}  // namespace boxcar::cuda
