#pragma once

#include "engine/backends/cuda/kernels/data.cuh"
#include "engine/backends/cuda/kernels/kernels.h"
#include "engine/tensor/walk.h"

namespace boxcar::cuda {

/// A Walk, for a kernel: from an index to its place in each of four tensors.
class Indexer {
 public:
  static constexpr int kTensors = 4;
  struct Offsets {
    int in[kTensors];
  };

  Indexer(const Shape& shape, std::initializer_list<Shape> strides) {
    const Walk walk(shape, strides);
    if (walk.axes.size() > kMostAxes) fail(Code::kInternal, "a kernel was given too many axes");
    count = narrow(walk.elements());
    for (auto axis = walk.axes.rbegin(); axis != walk.axes.rend(); ++axis, ++rank_) {
      extents_[rank_] = axis->extent;
      for (int t = 0; t < kTensors; ++t) strides_[rank_].in[t] = narrow(axis->strides[t]);
    }
  }

  __device__ Offsets operator()(int index) const {
    Offsets at{};
    for (int axis = 0; axis < rank_; ++axis) {
      const int place = extents_[axis].take_from(index);
      for (int t = 0; t < kTensors; ++t) at.in[t] += place * strides_[axis].in[t];
    }
    return at;
  }

  /// A tensor's stride along the innermost axis.
  BOXCAR_ANYWHERE int step(int tensor) const { return strides_[0].in[tensor]; }

  /// Whether each kPack indices in a row are a pack of that tensor.
  bool walks_packs(int tensor, const Data& data) const {
    bool whole = extents_[0] % kPack == 0 && step(tensor) == 1 && data.takes_packs();
    for (int axis = 1; axis < rank_; ++axis)
      whole = whole && strides_[axis].in[tensor] % kPack == 0;
    return whole;
  }

  int count = 0;

 private:
  /// A Tile has two for each of its input's.
  static constexpr size_t kMostAxes = 2 * kMostRank;

  int rank_ = 0;
  Divisor extents_[kMostAxes];  ///< Innermost first.
  Offsets strides_[kMostAxes] = {};
};

/// A tensor of rank 4, in either layout. It may be a part of a larger one.
struct Maps {
  struct Place {
    int n;
    int c;
    int y;
    int x;
  };

  Maps() = default;
  Maps(const TensorView& view)
      : data(view),
        channels(view.dim(1)),
        height(view.dim(2)),
        width(view.dim(3)),
        channels_last(view.type.layout == Layout::kChannelsLast) {
    const Shape all = view.strides();
    strides = {narrow(all[0]), narrow(all[1]), narrow(all[2]), narrow(all[3])};
  }

  __device__ int offset(int n, int c, int y, int x) const {
    return n * strides.n + c * strides.c + y * strides.y + x * strides.x;
  }
  __device__ int offset(const Place& p) const { return offset(p.n, p.c, p.y, p.x); }
  __device__ float operator()(int n, int c, int y, int x) const {
    return data.real(offset(n, c, y, x));
  }

  /// Of element `index`, counted in the order of its memory.
  __device__ Place place(int index) const {
    Place p{};
    if (channels_last) p.c = channels.take_from(index);
    p.x = width.take_from(index);
    p.y = height.take_from(index);
    if (!channels_last) p.c = channels.take_from(index);
    p.n = index;
    return p;
  }

  bool takes_packs() const {
    return channels_last && channels % kPack == 0 && strides.x % kPack == 0 && data.takes_packs();
  }

  Data data;
  Divisor channels;
  Divisor height;
  Divisor width;
  Place strides{};
  bool channels_last = false;
};

}  // namespace boxcar::cuda
