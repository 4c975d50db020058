#include "engine/backends/cpu/gemm_rows.h"

#include <cstring>

namespace boxcar::cpu {

template <class Element>
RowsOf<Element>::RowsOf(const Window& window, const Operands& io, const Element* padding)
    : input_(io.inputs[kInput].as<const Element>()),
      padding_(padding),
      window_(window),
      in_(io.inputs[kInput].shape()),
      out_(io.outputs[0].shape()),
      kernel_height_(io.inputs[kWeight].dim(2)),
      kernel_width_(io.inputs[kWeight].dim(3)) {}

template <class Element>
auto RowsOf<Element>::place_of(int64_t pixel) const -> Place {
  const int64_t line = pixel / out_.width;
  const int64_t n = line / out_.height;
  return {n, line - n * out_.height, pixel - line * out_.width};
}

template <class Element>
const Element* RowsOf<Element>::gather(int64_t pixel, int64_t first, int64_t count,
                                       Element* buffer) const {
  const auto [n, y, x] = place_of(pixel);
  // Where a row of the window is clear of the padding, all its taps lie end to end.
  const bool unbroken = window_.dilation == 1 && window_.source(x, 0) >= 0 &&
                        window_.source(x, kernel_width_ - 1) < in_.width;
  const int64_t taps_in_run = unbroken ? kernel_width_ : 1;
  const int64_t run = taps_in_run * in_.channels;

  int64_t skipped = first == 0 ? 0 : first % run;
  const int64_t tap = first == 0 ? 0 : first / run * taps_in_run;
  int64_t i = tap == 0 ? 0 : tap / kernel_width_;
  int64_t j = tap - i * kernel_width_;
  for (int64_t done = 0; done < count; skipped = 0) {
    const int64_t row = window_.source(y, i);
    const int64_t column = window_.source(x, j);
    const bool inside = row >= 0 && row < in_.height && column >= 0 && column < in_.width;
    const Element* from = inside ? input_ + in_.offset(n, row, column) : padding_;
    const int64_t length = std::min(run - skipped, count - done);
    if (inside && length == count) return from + skipped;
    if (from != nullptr) {
      std::memcpy(buffer + done, from + skipped, length * sizeof(Element));
    } else {
      std::memset(buffer + done, 0, length * sizeof(Element));
    }
    done += length;
    j += taps_in_run;
    if (j == kernel_width_) {
      j = 0;
      ++i;
    }
  }
  return buffer;
}

template <class Element>
const Element* RowsOf<Element>::corner_of(int64_t pixel, int64_t rows, int64_t lines_below) const {
  const auto [n, y, x] = place_of(pixel);
  const int64_t top = window_.source(y, 0);
  const int64_t left = window_.source(x, 0);
  if (window_.dilation != 1 || x + rows > out_.width || top < 0 || left < 0 ||
      top + kernel_height_ + lines_below > in_.height ||
      window_.source(x + rows - 1, kernel_width_ - 1) >= in_.width) {
    return nullptr;
  }
  return input_ + in_.offset(n, top, left);
}

template <>
bool RowsOf<uint8_t>::gather_short(int64_t row, int64_t rows, int64_t stride,
                                   uint8_t* buffer) const {
  const int64_t span = kernel_width_ * in_.channels;
  const int64_t line = in_.width * in_.channels;
  if (depth_ > 0 || span > kShortSpan || line < kShortSpan) return false;
  // A copy of a fixed length is one move, and may read into the next line.
  const uint8_t* corner = corner_of(row, rows, /*lines_below=*/1);
  if (corner == nullptr) return false;
  const int64_t step = window_.stride * in_.channels;
  const int64_t height = kernel_height_;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t i = 0; i < height; ++i) {
      std::memcpy(buffer + r * stride + i * span, corner + r * step + i * line, kShortSpan);
    }
  }
  return true;
}

/// For windows that are side by side and clear of the padding, as nearly all are.
template <>
bool InputRows::fill_in_place(simd::GemmRows& job, int64_t pixel, int64_t rows, int64_t first,
                              int64_t count) const {
  const float* corner = corner_of(pixel, rows);
  if (corner == nullptr) return false;
  const int64_t span = kernel_width_ * in_.channels;
  const int64_t i = first == 0 ? 0 : first / span;
  const int64_t skipped = first - i * span;
  const bool whole_window = count == kernel_height_ * span;
  if (!whole_window && skipped + count > span) return false;

  job.runs = whole_window ? kernel_height_ : 1;
  job.depth = whole_window ? span : count;
  job.run_stride = in_.width * in_.channels;
  const int64_t step = window_.stride * in_.channels;
  corner += i * job.run_stride + skipped;
  for (int64_t r = 0; r < simd::kTileRows; ++r) job.a[r] = corner + std::min(r, rows - 1) * step;
  job.a_ahead = simd::kTileRows * step;
  return true;
}

template <>
void InputRows::fill(simd::GemmRows& job, int64_t row, int64_t end_row, int64_t first,
                     int64_t count, float* buffer) const {
  const int64_t rows = std::min<int64_t>(simd::kTileRows, end_row - row);
  if (depth_ == 0 && fill_in_place(job, row, rows, first, count)) return;
  job.runs = 1;
  job.depth = count;
  job.a_ahead = simd::kTileRows * depth_;
  for (int64_t r = 0; r < simd::kTileRows; ++r) {
    job.a[r] = r < rows ? part(row + r, first, count, buffer + r * count) : job.a[r - 1];
  }
}

template class RowsOf<float>;
template class RowsOf<uint8_t>;

Residual::Residual(const Operands& io) {
  if (io.inputs.size() > kResidual) {
    data_ = io.inputs[kResidual].as<const std::byte>();
    element_bytes_ = static_cast<int64_t>(io.inputs[kResidual].type.element_bytes());
  }
  if (io.outputs[0].type.layout == Layout::kChannelsLast) {
    to_ = MapShape(io.outputs[0].shape());
    from_ = defined() ? MapShape(io.inputs[kResidual].shape()) : to_;
  } else {
    to_.channels = io.outputs[0].dim(-1);
  }
}

}  // namespace boxcar::cpu
