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
      extents_[rank_] = narrow(axis->extent);
      for (int t = 0; t < kTensors; ++t) strides_[rank_].in[t] = narrow(axis->strides[t]);
    }
  }

  __device__ Offsets operator()(int index) const {
    Offsets at{};
    auto rest = static_cast<unsigned>(index);
    for (int axis = 0; axis < rank_; ++axis) {
      const unsigned outer = axis + 1 < rank_ ? rest / extents_[axis] : 0;
      const auto place = static_cast<int>(rest - outer * extents_[axis]);
      for (int t = 0; t < kTensors; ++t) at.in[t] += place * strides_[axis].in[t];
      rest = outer;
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
  unsigned extents_[kMostAxes] = {};  ///< Innermost first.
  Offsets strides_[kMostAxes] = {};
};

/// A tensor of rank 4, in either layout.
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
        channels(narrow(view.dim(1))),
        height(narrow(view.dim(2))),
        width(narrow(view.dim(3))),
        channels_last(view.type.layout == Layout::kChannelsLast) {}

  __device__ int offset(int n, int c, int y, int x) const {
    return channels_last ? ((n * height + y) * width + x) * channels + c
                         : ((n * channels + c) * height + y) * width + x;
  }
  __device__ float operator()(int n, int c, int y, int x) const {
    return data.real(offset(n, c, y, x));
  }

  /// The inverse of offset().
  __device__ Place place(int at) const {
    if (channels_last) {
      const int pixel = at / channels;
      return {pixel / width / height, at % channels, pixel / width % height, pixel % width};
    }
    const int plane = at / width / height;
    return {plane / channels, plane % channels, at / width % height, at % width};
  }

  bool takes_packs() const { return channels_last && channels % kPack == 0 && data.takes_packs(); }

  Data data;
  int channels = 1;
  int height = 1;
  int width = 1;
  bool channels_last = false;
};

}  // namespace boxcar::cuda
