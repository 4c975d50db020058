#include "preprocessing/cpu/pass.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <vector>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/base/arithmetic.h"
#include "engine/tensor/buffer.h"
#include "preprocessing/cpu/row_kernels.h"
#include "preprocessing/recipe/filter.h"
#include "preprocessing/recipe/recipe.h"

namespace boxcar {
namespace {

/// Rows for the kernels: aligned, and zeroed so that their spare lanes hold no slow denormals.
template <class T>
class Rows {
 public:
  Rows(int rows, int width)
      : capacity_(row_capacity(width)), buffer_(Buffer::allocate(rows * capacity_ * sizeof(T))) {
    std::memset(buffer_.data(), 0, buffer_.size());
  }

  T* operator[](int row) const { return reinterpret_cast<T*>(buffer_.data()) + row * capacity_; }

 private:
  int64_t capacity_;
  Buffer buffer_;
};

/// One thread's row on its way through the pointwise steps, in whichever dtype it has reached.
class WorkRow {
 public:
  explicit WorkRow(int width) : count_(row_capacity(width)), bytes_(1, width), floats_(1, width) {}

  /// Where to write a new row.
  template <class T>
  T* start() {
    is_float_ = std::is_same_v<T, float>;
    return static_cast<T*>(data());
  }

  void* data() const { return is_float_ ? static_cast<void*>(floats_[0]) : bytes_[0]; }

  void apply(const RecipeStep& step) {
    if (const auto* normalize = std::get_if<Normalize>(&step.operation)) {
      normalize_row(*normalize, floats_[0], count_);
    } else if (const auto* convert = std::get_if<Convert>(&step.operation)) {
      if (step.dtype == DType::kU8) {
        convert_row(*convert, floats_[0], bytes_[0], count_);
      } else if (is_float_) {
        convert_row(*convert, floats_[0], floats_[0], count_);
      } else {
        convert_row(*convert, bytes_[0], floats_[0], count_);
      }
      is_float_ = step.dtype == DType::kF32;
    } else if (std::holds_alternative<SwapRedAndBlue>(step.operation)) {
      swap_red_and_blue(floats_[0], count_);
    } else if (std::holds_alternative<Grayscale>(step.operation)) {
      is_float_ ? grayscale_row(floats_[0], count_) : grayscale_row(bytes_[0], count_);
    }
  }

 private:
  int64_t count_;
  Rows<uint8_t> bytes_;
  Rows<float> floats_;
  bool is_float_ = false;
};

/// Shares the result's rows among the threads. `make_source()` is called once for each band, and
/// gives a function that writes row y as `T`.
template <class T, class MakeSource>
void sweep(std::span<const RecipeStep> steps, const RowSink& sink, const MakeSource& make_source) {
  const Size size = steps.front().size;
  // A few bands a thread even out the load; each costs its first row's taps over again.
  const int threads = ThreadScope::threads();
  const int64_t band = ceil_div(size.height, threads == 1 ? 1 : 3 * threads);
  parallel_ranges(size.height, std::max<int64_t>(band, kLeastBandRows),
                  [&](int64_t y, int64_t end) {
                    auto source = make_source();
                    WorkRow row(size.width);
                    for (; y < end; ++y) {
                      source(static_cast<int>(y), row.start<T>());
                      for (const RecipeStep& step : steps) row.apply(step);
                      sink(static_cast<int>(y), row.data());
                    }
                  });
}

/// Makes rows of a resize. It keeps the last few input rows, already resized across, in a ring, so
/// each is resized once and those that no tap needs are never read.
template <class In, class Out, class Weight, class Held = Out>
class Resizer {
 public:
  Resizer(const PixelsView& input, const Filter<Weight>& across, const Filter<Weight>& down)
      : input_(input),
        across_(across),
        down_(down),
        ring_(down.taps, width()),
        held_(down.taps, -1),
        taps_(down.taps) {}

  void operator()(int y, Out* out) {
    for (int t = 0; t < down_.taps; ++t) {
      const int row = std::clamp(down_.first[y] + t, 0, input_.size.height - 1);
      const int slot = row % down_.taps;
      if (held_[slot] != row) filter_across(across_, input_.row<In>(row), ring_[slot]);
      held_[slot] = row;
      taps_[t] = ring_[slot];
    }
    filter_down(down_, y, taps_.data(), out, row_capacity(width()));
  }

 private:
  int width() const { return static_cast<int>(across_.first.size()); }

  const PixelsView& input_;
  const Filter<Weight>& across_;
  const Filter<Weight>& down_;
  Rows<Held> ring_;
  std::vector<int> held_;  ///< The input row in each slot of the ring.
  std::vector<const Held*> taps_;
};

template <class In, class Out, class Weight>
void resize_pass(const PixelsView& input, std::span<const RecipeStep> steps, const RowSink& sink,
                 Filter<Weight> (*make_filter)(Resize, int, int)) {
  const RecipeStep& step = steps.front();
  const auto resize = std::get<Resize>(step.operation);
  const Filter<Weight> across = make_filter(resize, input.size.width, step.size.width);
  const Filter<Weight> down = make_filter(resize, input.size.height, step.size.height);
  sweep<Out>(steps, sink, [&] { return Resizer<In, Out, Weight>(input, across, down); });
}

void opencv_pass(const PixelsView& input, std::span<const RecipeStep> steps, const RowSink& sink) {
  const Size size = steps.front().size;
  const Filter<int16_t> across = opencv_filter(Axis::kAcross, input.size.width, size.width);
  const Filter<int16_t> down = opencv_filter(Axis::kDown, input.size.height, size.height);
  sweep<uint8_t>(steps, sink,
                 [&] { return Resizer<uint8_t, uint8_t, int16_t, int16_t>(input, across, down); });
}

void resize_bytes(const PixelsView& input, std::span<const RecipeStep> steps, const RowSink& sink) {
  switch (std::get<Resize>(steps.front().operation).arithmetic) {
    case ByteArithmetic::kTorch:
      return resize_pass<uint8_t, uint8_t>(input, steps, sink, fixed_point_filter);
    case ByteArithmetic::kPillow:
      return resize_pass<uint8_t, uint8_t>(input, steps, sink, pillow_filter);
    case ByteArithmetic::kOpenCv:
      return opencv_pass(input, steps, sink);
  }
}

template <class T>
void cutout_pass(const PixelsView& input, std::span<const RecipeStep> steps, const RowSink& sink,
                 const Cutout& window) {
  const Size size = steps.front().size;
  const auto columns = window_sources(window.mode, window.left, input.size.width, size.width);
  const auto rows = window_sources(window.mode, window.top, input.size.height, size.height);
  const std::array<T, 3> fill = {static_cast<T>(window.fill[0]), static_cast<T>(window.fill[1]),
                                 static_cast<T>(window.fill[2])};
  // The columns that lie inside the input are one copy.
  const int begin = std::max(-window.left, 0);
  const int end = std::min(input.size.width - window.left, size.width);
  const auto source = [&](int y, T* out) {
    const T* in = rows[y] < 0 ? nullptr : input.row<T>(rows[y]);
    const auto pad = [&](int from, int to) {
      for (int x = from; x < to; ++x) {
        const T* pixel = in == nullptr || columns[x] < 0 ? fill.data() : in + 3 * columns[x];
        std::memcpy(out + 3 * x, pixel, 3 * sizeof(T));
      }
    };
    if (in == nullptr) return pad(0, size.width);
    pad(0, begin);
    std::copy_n(in + 3 * columns[begin], 3 * (end - begin), out + 3 * begin);
    pad(end, size.width);
  };
  sweep<T>(steps, sink, [&] { return source; });
}

}  // namespace

void run_pass(const PixelsView& input, std::span<const RecipeStep> steps, const RowSink& sink) {
  const RecipeStep& first = steps.front();
  const bool bytes = input.dtype == DType::kU8;
  if (!std::holds_alternative<Resize>(first.operation)) {
    // Pointwise steps alone read through a window on the whole image.
    const Cutout window = first.is_pointwise() ? Cutout{} : std::get<Cutout>(first.operation);
    bytes ? cutout_pass<uint8_t>(input, steps, sink, window)
          : cutout_pass<float>(input, steps, sink, window);
  } else if (first.dtype == DType::kU8) {
    resize_bytes(input, steps, sink);
  } else if (bytes) {
    resize_pass<uint8_t, float>(input, steps, sink, float_filter);
  } else {
    resize_pass<float, float>(input, steps, sink, float_filter);
  }
}

}  // namespace boxcar
