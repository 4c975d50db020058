#pragma once

#include "engine/backends/cuda/kernels/data.cuh"

namespace boxcar::cuda {

/// A score above its index, as one number. The larger is the better, and of equal scores, that is
/// the one with the lower index. So any sort breaks ties as the host's stable one does.
using Key = unsigned long long;
inline constexpr Key kNoKey = 0;

/// In the order of the floats, with NaN above them all.
__device__ inline uint32_t rank_of(float score) {
  if (score != score) return UINT32_MAX;  // NOLINT(misc-redundant-expression)
  const uint32_t bits = __float_as_uint(score == 0 ? 0.0F : score);
  return (bits >> 31U) != 0 ? ~bits : bits | 0x80000000U;
}

__device__ inline Key key_of(float score, int index) {
  return Key{rank_of(score)} << 32U | ~static_cast<uint32_t>(index);
}
__device__ inline int index_of(Key key) { return static_cast<int>(~static_cast<uint32_t>(key)); }

/// How many of the sorted `keys` are larger than `key`.
__device__ inline int count_above(const Key* keys, int count, Key key) {
  int low = 0;
  for (int high = count; low < high;) {
    const int middle = low + (high - low) / 2;
    if (keys[middle] > key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// Deals a step's scratch out. With no memory, it only adds up the bytes.
class Scratch {
 public:
  explicit Scratch(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T>
  T* take(int64_t count) {
    const size_t start = bytes;
    bytes += round_up(narrow(count) * static_cast<int64_t>(sizeof(T)), kAlignment);
    return memory_ != nullptr ? reinterpret_cast<T*>(memory_ + start) : nullptr;
  }

  size_t bytes = 0;

 private:
  std::byte* memory_;
};

/// Lists of equally many keys, of which the best are wanted.
struct Ranking {
  Ranking() = default;
  Ranking(Scratch& scratch, int64_t lists, int64_t length, int64_t wanted)
      : keys(scratch.take<Key>(lists * length)),
        spare(scratch.take<Key>(lists * length)),
        lists(narrow(lists)),
        length(narrow(length)),
        wanted(narrow(std::min(wanted, length))) {}

  int64_t size() const { return int64_t{lists} * length; }

  /// Leaves each list's `wanted` best at its front, best first. It may exchange `keys` and `spare`.
  void sort(Stream& stream);

  // After that.
  __device__ int count(int list) const { return count_above(keys + list * length, wanted, kNoKey); }
  __device__ int index(int list, int place) const { return index_of(keys[list * length + place]); }

  Key* keys = nullptr;
  Key* spare = nullptr;
  int lists = 0;
  int length = 0;
  int wanted = 0;
};

}  // namespace boxcar::cuda
