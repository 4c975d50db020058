#pragma once

#include "engine/backends/cpu/kernels.h"

namespace boxcar::cpu {

/// The left side of a layer's product: a matrix as it lies, or the window under each output pixel.
/// A window's row holds its taps in order, each with all its channels.
template <class Element>
class RowsOf {
 public:
  RowsOf(const Element* matrix, int64_t depth) : input_(matrix), depth_(depth) {}
  /// `padding` is a row of a window that lies outside the image. Null stands for zeros.
  RowsOf(const Window& window, const Operands& io, const Element* padding = nullptr);

  /// How far apart a matrix's rows are; 0 for windows.
  int64_t stride() const { return depth_; }

  /// `count` elements of a row from `first` on, gathered in `buffer` if they do not lie together.
  const Element* part(int64_t row, int64_t first, int64_t count, Element* buffer) const {
    return depth_ > 0 ? input_ + row * depth_ + first : gather(row, first, count, buffer);
  }

  /// Gives `job` that part of the rows from `row` up to `end_row`, of which it takes a tile.
  /// `buffer` has room for a tile. Only for floats.
  void fill(simd::GemmRows& job, int64_t row, int64_t end_row, int64_t first, int64_t count,
            float* buffer) const;

  /// Copies whole rows to `buffer`, `stride` apart, if they are a few short windows side by side,
  /// as in a network's first layer. It writes up to kShortSpan bytes past each. Only for codes.
  bool gather_short(int64_t row, int64_t rows, int64_t stride, Element* buffer) const;
  static constexpr int64_t kShortSpan = 32;

 private:
  struct Place {
    int64_t n, y, x;
  };
  Place place_of(int64_t pixel) const;
  /// The first window's first element, if all are side by side and clear of the padding.
  const Element* corner_of(int64_t pixel, int64_t rows, int64_t lines_below = 0) const;
  const Element* gather(int64_t pixel, int64_t first, int64_t count, Element* buffer) const;
  bool fill_in_place(simd::GemmRows& job, int64_t pixel, int64_t rows, int64_t first,
                     int64_t count) const;

  const Element* input_;
  const Element* padding_ = nullptr;
  int64_t depth_ = 0;  ///< Of a matrix; 0 for windows.
  Window window_;
  MapShape in_;
  MapShape out_;
  int64_t kernel_height_ = 0;
  int64_t kernel_width_ = 0;
};

using InputRows = RowsOf<float>;
template <>
void InputRows::fill(simd::GemmRows& job, int64_t row, int64_t end_row, int64_t first,
                     int64_t count, float* buffer) const;

template <>
bool RowsOf<uint8_t>::gather_short(int64_t row, int64_t rows, int64_t stride,
                                   uint8_t* buffer) const;

/// A layer's residual, by row of its result.
class Residual {
 public:
  Residual() = default;
  explicit Residual(const Operands& io);

  bool defined() const { return data_ != nullptr; }
  /// Whether its rows lie as the result's do.
  bool aligned() const { return from_.height == to_.height && from_.width == to_.width; }

  /// `pixel` counts over the whole batch. Null if there is no residual.
  const float* operator()(int64_t pixel) const { return static_cast<const float*>(at(pixel, 0)); }
  /// Likewise for one that may be codes.
  const void* at(int64_t pixel, int64_t channel) const {
    return defined() ? data_ + (offset_of(pixel) + channel) * element_bytes_ : nullptr;
  }

 private:
  int64_t offset_of(int64_t pixel) const {
    if (aligned()) return pixel * to_.channels;
    const int64_t row = pixel / to_.width;
    return from_.offset(row / to_.height,
                        nearest_source(row % to_.height, from_.height, to_.height),
                        nearest_source(pixel % to_.width, from_.width, to_.width));
  }

  const std::byte* data_ = nullptr;
  int64_t element_bytes_ = 0;
  MapShape to_;
  MapShape from_;
};

}  // namespace boxcar::cpu
