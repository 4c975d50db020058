// Each block sorts a chunk in shared memory. Then pairs of runs are merged until one is left, and
// each merge keeps only as many as are wanted.

#include "engine/backends/cuda/kernels/ranking.cuh"

#include <utility>

#include "engine/backends/cuda/kernels/kernels.h"

namespace boxcar::cuda {
namespace {

constexpr int kChunk = 2048;

/// Bitonic, over only the keys that are there. After a threshold, those are few.
struct SortChunk {
  static constexpr int kThreads = 1024;
  struct Shared {
    Key chunk[kChunk];
    int present;
  };

  __device__ void operator()(int block, int thread) const {
    auto& [chunk, present] = shared<Shared>();
    const auto threads = static_cast<int>(blockDim.x);
    const int first = block % chunks * kChunk;
    const int count = std::min(ranking.length - first, int{kChunk});
    Key* own = ranking.keys + block / chunks * ranking.length + first;
    if (thread == 0) present = 0;
    __syncthreads();
    for (int i = thread; i < count; i += threads) {
      if (const Key key = own[i]; key != kNoKey) chunk[atomicAdd(&present, 1)] = key;
    }
    __syncthreads();
    if (present == 0) return;
    int width = 2;
    while (width < present) width *= 2;
    for (int i = present + thread; i < width; i += threads) chunk[i] = kNoKey;
    __syncthreads();

    for (int size = 2; size <= width; size *= 2) {
      for (int gap = size / 2; gap > 0; gap /= 2) {
        for (int pair = thread; pair < width / 2; pair += threads) {
          const int low = 2 * pair - (pair & (gap - 1));
          const Key a = chunk[low];
          const Key b = chunk[low + gap];
          if ((a < b) != ((low & size) == 0)) continue;
          chunk[low] = b;
          chunk[low + gap] = a;
        }
        __syncthreads();
      }
    }
    for (int i = thread; i < count && i < ranking.wanted; i += threads)
      own[i] = i < width ? chunk[i] : kNoKey;
  }

  Ranking ranking;
  int chunks;  ///< In each list.
};

/// A key's new place is its old one, plus the keys of the other run that beat it.
struct MergeOne {
  __device__ void operator()(int index) const {
    const int i = index % part;
    const int run = index / part % runs;
    if (i >= size_of(run)) return;
    const int list = index / part / runs * ranking.length;
    const Key key = ranking.keys[list + run * span + i];
    int place = i;
    if (const int other = run ^ 1; other < runs) {
      // Only kNoKey repeats, and the first run's go first.
      const bool behind_all = other < run && key == kNoKey;
      place += behind_all ? size_of(other)
                          : count_above(ranking.keys + list + other * span, size_of(other), key);
    }
    if (place < ranking.wanted) ranking.spare[list + (run & ~1) * span + place] = key;
  }

  __device__ int size_of(int run) const { return std::min(ranking.length - run * span, part); }

  Ranking ranking;
  int span;  ///< From one run to the next.
  int runs;
  int part;  ///< Of a run, that is still wanted.
};

struct TopKJob {
  __device__ int start(int line, int length) const {
    return line / step * length * step + line % step;
  }

  Ranking ranking;
  const float* x;
  int step;
  TopK op;
};

struct RankValue : TopKJob {
  __device__ void operator()(int index) const {
    const int i = index % ranking.length;
    const uint32_t rank = rank_of(x[start(index / ranking.length, ranking.length) + i * step]);
    const auto order = static_cast<uint32_t>(op.last_wins ? ranking.length - 1 - i : i);
    ranking.keys[index] = Key{op.largest ? rank : ~rank} << 32U | ~order;
  }
};

struct WriteBest : TopKJob {
  __device__ void operator()(int index) const {
    const int line = index / ranking.wanted;
    const int place = index % ranking.wanted;
    const int order = ranking.index(line, place);
    const int i = op.last_wins ? ranking.length - 1 - order : order;
    const int at = start(line, ranking.wanted) + place * step;
    values[at] = x[start(line, ranking.length) + i * step];
    indices[at] = i;
  }

  float* values;
  int64_t* indices;
};

Ranking ranking_for(const TopK& op, const Shape& x, const Shape& y, Scratch& scratch) {
  const size_t axis = axis_in(op.axis, x.size());
  return {scratch, element_count(x) / x[axis], x[axis], y[axis]};
}

}  // namespace

void Ranking::sort(Stream& stream) {
  if (wanted == 0) return;
  const int chunks = narrow(ceil_div(length, kChunk));
  for_each_block(
      stream, int64_t{lists} * chunks, SortChunk{*this, chunks},
      narrow(std::min<int64_t>(round_up(ceil_div(length, 2), kWarp), SortChunk::kThreads)));
  for (int64_t span = kChunk; span < length; span *= 2) {
    const int runs = narrow(ceil_div(length, span));
    const int part = std::min(narrow(span), wanted);
    for_each(stream, int64_t{lists} * runs * part, MergeOne{*this, narrow(span), runs, part});
    std::swap(keys, spare);
  }
}

size_t scratch_bytes(const TopK& op, const Signature& signature) {
  Scratch scratch;
  ranking_for(op, signature.inputs[0].shape, signature.outputs[0].shape, scratch);
  return scratch.bytes;
}

void enqueue(const TopK& op, const Operands& io, Stream& stream) {
  const Shape& x = io.inputs[0].shape();
  Scratch scratch(io.scratch);
  TopKJob job{ranking_for(op, x, io.outputs[0].shape(), scratch), io.inputs[0].as<float>(),
              narrow(extent_of(x, axis_in(op.axis, x.size()) + 1, x.size())), op};
  for_each(stream, job.ranking.size(), RankValue{job});
  job.ranking.sort(stream);
  for_each(stream, io.outputs[0].type.elements(),
           WriteBest{job, io.outputs[0].as<float>(), io.outputs[1].as<int64_t>()});
}

}  // namespace boxcar::cuda
