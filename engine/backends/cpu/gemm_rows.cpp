#include "engine/backends/cpu/gemm_rows.h"

#include <cstring>

namespace boxcar::cpu {

template <class Element>
RowsOf<Element>::RowsOf(const Window& window, const Operands& io, const Element* padding)
    : input_(io.inputs[kInput].as<const Element>()),
      padding_(padding),
      window_(window),
      in_(io.inputs[kInput]),
      out_(io.outputs[0].shape()),
      kernel_height_(io.inputs[kWeight].dim(2)),
      kernel_width_(io.inputs[kWeight].dim(3)) {}

template <class Element>
RowsOf<Element> RowsOf<Element>::of_layer(const std::optional<Window>& window, const Operands& io,
                                          int64_t depth, const Element* padding) {
  const TensorView& input = io.inputs[kInput];
  return window ? RowsOf(*window, io, padding)
                : RowsOf(input.as<const Element>(), row_stride(input, depth));
}

template <class Element>
bool RowsOf<Element>::lies_in_words() const {
  return reinterpret_cast<uintptr_t>(input_) % sizeof(float) == 0 &&
         (stride_ > 0 ? stride_ : in_.channels | in_.pitch) % kInWord == 0;
}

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
  const bool unbroken = window_.dilation == 1 && in_.pitch == in_.channels &&
                        window_.source(x, 0) >= 0 &&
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
int64_t RowsOf<Element>::clear_windows(const Place& place, int64_t lines_below) const {
  const int64_t room = in_.width - 1 - window_.source(place.x, kernel_width_ - 1);
  if (window_.source(place.y, 0) < 0 || window_.source(place.x, 0) < 0 || room < 0 ||
      window_.source(place.y, kernel_height_ - 1) + lines_below >= in_.height) {
    return 0;
  }
  return std::min(room / window_.stride + 1, out_.width - place.x);
}

template <>
bool RowsOf<uint8_t>::gather_short(int64_t row, int64_t rows, int64_t stride,
                                   uint8_t* buffer) const {
  const int64_t span = kernel_width_ * in_.channels;
  const int64_t line = in_.width * in_.channels;
  if (stride_ > 0 || span > kShortSpan || line < kShortSpan || window_.dilation != 1 ||
      in_.pitch != in_.channels) {
    return false;
  }
  // A copy of a fixed length is one move, and may read into the next line.
  const Place place = place_of(row);
  if (clear_windows(place, /*lines_below=*/1) < rows) return false;
  const uint8_t* corner = corner_of(place);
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
template <class Element>
bool RowsOf<Element>::fill_in_place(simd::GemmRows& job, const RowRange& rows, int64_t first,
                                    int64_t count) const {
  const Place place = place_of(rows.first);
  const int64_t wanted = rows.end - rows.first;
  const int64_t clear = std::min(clear_windows(place), wanted);
  if (clear < std::min<int64_t>(simd::kTileRows, wanted)) return false;

  const int64_t span = kernel_width_ * in_.channels;
  const int64_t tap_stride = window_.dilation * in_.pitch;
  const int64_t line_stride = tap_stride * in_.width;
  const int64_t line = first == 0 ? 0 : first / span;
  const int64_t skipped = first - line * span;
  const bool whole_window = count == kernel_height_ * span;
  if (!whole_window && skipped + count > span) return false;
  const int64_t in_line = whole_window ? span : count;
  const Element* corner = corner_of(place) + line * line_stride;
  if (tap_stride == in_.channels) {
    corner += skipped;
    job.depth = in_line / kInWord;
  } else if (skipped % in_.channels == 0 && in_line % in_.channels == 0) {
    corner += skipped / in_.channels * tap_stride;
    job.depth = in_.channels / kInWord;
    job.runs = in_line / in_.channels;
    job.run_stride = tap_stride / kInWord;
  } else {
    return false;
  }
  job.lines = whole_window ? kernel_height_ : 1;
  job.line_stride = line_stride / kInWord;
  const int64_t step = window_.stride * in_.pitch;
  for (int64_t r = 0; r < simd::kTileRows; ++r)
    job.a[r] = reinterpret_cast<const float*>(corner + std::min(r, clear - 1) * step);
  job.tiles = std::max<int64_t>(clear / simd::kTileRows, 1);
  job.a_step = job.a_ahead = simd::kTileRows * step / kInWord;
  return true;
}

template <class Element>
void RowsOf<Element>::fill(simd::GemmRows& job, const RowRange& rows, int64_t first, int64_t count,
                           float* buffer) const {
  job.runs = job.lines = job.tiles = 1;
  const bool in_order = rows.listed == nullptr;
  if (in_order && stride_ == 0 && fill_in_place(job, rows, first, count)) return;
  const int64_t left = rows.end - rows.first;
  job.depth = count / kInWord;
  job.a_step = job.a_ahead = in_order ? simd::kTileRows * stride_ / kInWord : 0;
  if (job.a_step != 0) job.tiles = std::max<int64_t>(left / simd::kTileRows, 1);
  for (int64_t r = 0; r < simd::kTileRows; ++r) {
    auto* own = reinterpret_cast<Element*>(buffer + r * job.depth);
    job.a[r] = r < left ? reinterpret_cast<const float*>(part(rows.pixel(r), first, count, own))
                        : job.a[r - 1];
  }
}

template class RowsOf<float>;
template class RowsOf<uint16_t>;
template class RowsOf<uint8_t>;

Residual::Residual(const Operands& io) {
  if (io.inputs.size() > kResidual) {
    data_ = io.inputs[kResidual].as<const std::byte>();
    element_bytes_ = static_cast<int64_t>(io.inputs[kResidual].type.element_bytes());
  }
  if (io.outputs[0].type.layout == Layout::kChannelsLast) {
    to_ = MapShape(io.outputs[0].shape());
    from_ = defined() ? MapShape(io.inputs[kResidual]) : to_;
  } else {
    from_.pitch = io.outputs[0].dim(-1);
  }
}

}  // namespace boxcar::cpu
