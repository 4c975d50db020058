#pragma once

#include "engine/backends/cpu/kernels.h"

namespace boxcar::cpu {

/// Some rows of a product, which are pixels of the whole batch, or places in a list of those.
struct RowRange {
  int64_t first;
  int64_t end;
  const int32_t* listed = nullptr;

  /// The pixel of the `r`th row. Past the end, the last is repeated.
  int64_t pixel(int64_t r) const {
    const int64_t row = std::min(first + r, end - 1);
    return listed != nullptr ? listed[row] : row;
  }
};

/// The left side of a layer's product: a matrix as it lies, or the window under each output pixel.
/// A window's row holds its taps in order, each with all its channels.
template <class Element>
class RowsOf {
 public:
  /// `stride` is how far apart its rows are.
  RowsOf(const Element* matrix, int64_t stride) : input_(matrix), stride_(stride) {}
  /// `padding` is a row of a window that lies outside the image. Null stands for zeros.
  RowsOf(const Window& window, const Operands& io, const Element* padding = nullptr);
  /// A layer's input, under `window` if it has one.
  static RowsOf of_layer(const std::optional<Window>& window, const Operands& io, int64_t depth,
                         const Element* padding = nullptr);

  /// How far apart a matrix's rows are; 0 for windows.
  int64_t stride() const { return stride_; }

  /// `count` elements of a row from `first` on, gathered in `buffer` if they do not lie together.
  const Element* part(int64_t row, int64_t first, int64_t count, Element* buffer) const {
    return stride_ > 0 ? input_ + row * stride_ + first : gather(row, first, count, buffer);
  }

  /// Gives `job` that part of the next tiles of `rows`: as many as lie evenly, or else one, which
  /// is gathered in `buffer`. The elements make whole words.
  void fill(simd::GemmRows& job, const RowRange& rows, int64_t first, int64_t count,
            float* buffer) const;
  /// Whether every pixel starts on a word, and has whole words.
  bool lies_in_words() const;

  /// Copies whole rows to `buffer`, `stride` apart, if they are a few short windows side by side,
  /// as in a network's first layer. It writes up to kShortSpan bytes past each. Only for codes.
  bool gather_short(int64_t row, int64_t rows, int64_t stride, Element* buffer) const;
  static constexpr int64_t kShortSpan = 32;

 private:
  static constexpr int64_t kWordBytes = sizeof(float);
  static constexpr int64_t kInWord = kWordBytes / sizeof(Element);

  struct Place {
    int64_t n, y, x;
  };
  Place place_of(int64_t pixel) const;
  /// How many windows from `place` on are side by side and clear of the padding.
  int64_t clear_windows(const Place& place, int64_t lines_below = 0) const;
  const Element* corner_of(const Place& place) const {
    return input_ + in_.offset(place.n, window_.source(place.y, 0), window_.source(place.x, 0));
  }
  const Element* gather(int64_t pixel, int64_t first, int64_t count, Element* buffer) const;
  bool fill_in_place(simd::GemmRows& job, const RowRange& rows, int64_t first, int64_t count) const;

  const Element* input_;
  const Element* padding_ = nullptr;
  int64_t stride_ = 0;  ///< Of a matrix; 0 for windows.
  Window window_;
  MapShape in_;
  MapShape out_;
  int64_t kernel_height_ = 0;
  int64_t kernel_width_ = 0;
};

using InputRows = RowsOf<float>;

template <>
bool RowsOf<uint8_t>::gather_short(int64_t row, int64_t rows, int64_t stride,
                                   uint8_t* buffer) const;

/// How far apart the rows of a layer's input or result are, where those have `length` elements.
inline int64_t row_stride(const TensorView& view, int64_t length) {
  return view.part_strides.empty() ? length : view.part_strides[3];
}

/// Whether the node's residual comes after its activation.
inline bool adds_last(const Node& layer) {
  const auto* conv = std::get_if<Conv>(&layer.op);
  return conv != nullptr && conv->adds_last;
}

/// A layer's residual, by row of its result.
class Residual {
 public:
  Residual() = default;
  explicit Residual(const Operands& io);

  bool defined() const { return data_ != nullptr; }
  /// Whether its rows lie as the result's do.
  bool aligned() const { return from_.height == to_.height && from_.width == to_.width; }

  /// From a pixel to the next.
  int64_t pitch() const { return from_.pitch; }

  /// `pixel` counts over the whole batch. Null if there is no residual.
  const float* operator()(int64_t pixel) const { return static_cast<const float*>(at(pixel, 0)); }
  /// Likewise for one that may be codes.
  const void* at(int64_t pixel, int64_t channel) const {
    return defined() ? data_ + (offset_of(pixel) + channel) * element_bytes_ : nullptr;
  }

 private:
  int64_t offset_of(int64_t pixel) const {
    if (aligned()) return pixel * from_.pitch;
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
