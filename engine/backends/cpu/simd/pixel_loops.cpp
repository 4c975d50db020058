#include <limits>

#include "engine/backends/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/pixel_loops.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {
namespace {

// Enough independent sums to hide the latency of a multiply-add.
constexpr int kRun = 8;

/// One output, with any window.
void depthwise_pixel(const DepthwiseRow& shared, int64_t x) {
  const DepthwiseRow row = shared;  // A copy, which the stores cannot alias.
  const int64_t channels = row.channels;
  const int64_t next_tap = row.window.dilation * row.input_pitch;
  const Window::Taps inside = row.window.taps_inside(x, row.kernel_columns, row.input_width);
  const int64_t start = row.window.source(x, inside.first) * row.input_pitch;
  each_vector(0, channels, [&](int64_t c, auto part) BOXCAR_INLINE_LAMBDA {
    V sum = part.load(row.bias + c);
    for (int64_t i = 0; i < std::ssize(row.inputs); ++i) {
      int64_t at = start + c;
      const float* weights = row.weights + i * row.kernel_columns * channels + c;
      for (int64_t j = inside.first; j < inside.end; ++j, at += next_tap) {
        sum = hn::MulAdd(part.load(row.inputs[i] + at), part.load(weights + j * channels), sum);
      }
    }
    if (row.residual != nullptr) sum += part.load(row.residual + x * channels + c);
    with_activation(row.activation, [&](const auto& activate) BOXCAR_INLINE_LAMBDA {
      part.store(activate(sum), row.output + x * row.output_pitch + c);
    });
  });
}

/// kRun outputs from `x` on, clear of the padding. Each input is loaded once for all its taps.
template <int kTaps, int kStride>
HWY_NOINLINE void depthwise_run(const DepthwiseRow& shared, int64_t x) {
  const DepthwiseRow row = shared;
  const int64_t channels = row.channels;
  const int64_t line = row.input_width * row.input_pitch;
  const int64_t start = row.window.source(x, 0) * row.input_pitch;
  int64_t ahead = 0;
  each_vector(0, channels, [&](int64_t c, auto part) BOXCAR_INLINE_LAMBDA {
    // What the next output row adds, in the order that it lies.
    BOXCAR_UNROLL
    for (int64_t i = 0; i < kRun * kLanes; i += kWidestLanes, ahead += kWidestLanes) {
      prefetch(row.output, (row.output_width + x) * row.output_pitch + ahead);
      if (!row.fetch_inputs) continue;
      BOXCAR_UNROLL
      for (int j = 0; j < kStride * kStride; ++j) {
        prefetch(row.inputs.back(),
                 start + (1 + j / kStride) * line + kStride * ahead + j % kStride * kWidestLanes);
      }
    }

    V sums[kRun];
    BOXCAR_UNROLL
    for (V& sum : sums) sum = part.load(row.bias + c);
    for (int64_t i = 0; i < std::ssize(row.inputs); ++i) {
      V weights[kTaps];
      BOXCAR_UNROLL
      for (int j = 0; j < kTaps; ++j) {
        weights[j] = part.load(row.weights + (i * kTaps + j) * channels + c);
      }
      const float* input = row.inputs[i] + start + c;
      _Pragma("GCC unroll 32") for (int q = 0; q < (kRun - 1) * kStride + kTaps; ++q) {
        const V value = part.load(input + q * row.input_pitch);
        BOXCAR_UNROLL
        for (int p = 0; p < kRun; ++p) {
          const int j = q - p * kStride;
          if (j >= 0 && j < kTaps) sums[p] = hn::MulAdd(value, weights[j], sums[p]);
        }
      }
    }
    if (row.residual != nullptr) {
      BOXCAR_UNROLL
      for (int p = 0; p < kRun; ++p) sums[p] += part.load(row.residual + (x + p) * channels + c);
    }
    with_activation(row.activation, [&](const auto& activate) BOXCAR_INLINE_LAMBDA {
      BOXCAR_UNROLL
      for (int p = 0; p < kRun; ++p)
        part.store(activate(sums[p]), row.output + (x + p) * row.output_pitch + c);
    });
  });
}

auto depthwise_run_for(const DepthwiseRow& row) -> void (*)(const DepthwiseRow&, int64_t) {
  const int stride = row.window.dilation == 1 ? row.window.stride : 0;
  if (row.kernel_columns == 3 && stride == 1) return depthwise_run<3, 1>;
  if (row.kernel_columns == 3 && stride == 2) return depthwise_run<3, 2>;
  if (row.kernel_columns == 5 && stride == 1) return depthwise_run<5, 1>;
  if (row.kernel_columns == 5 && stride == 2) return depthwise_run<5, 2>;
  if (row.kernel_columns == 7 && stride == 1) return depthwise_run<7, 1>;
  return nullptr;
}

void depthwise(const DepthwiseRow& row) {
  int64_t first = 0;
  int64_t end = row.output_width;
  while (first < end && row.window.source(first, 0) < 0) depthwise_pixel(row, first++);
  while (first < end && row.window.source(end - 1, row.kernel_columns - 1) >= row.input_width) {
    depthwise_pixel(row, --end);
  }
  if (const auto run = depthwise_run_for(row); run != nullptr && end - first >= kRun) {
    // The last run overlaps the one before it.
    for (; first + 1 < end; first += kRun) run(row, std::min(first, end - kRun));
  }
  while (first < end) depthwise_pixel(row, first++);
}

void maximum(Pixels pixels, int64_t channels, float* output) {
  each_vector(0, channels, [&](int64_t c, auto part) BOXCAR_INLINE_LAMBDA {
    V largest = all(-std::numeric_limits<float>::infinity());
    for (const float* pixel : pixels) largest = hn::Max(largest, part.load(pixel + c));
    part.store(largest, output + c);
  });
}

PixelLoops loops() { return {depthwise, maximum, weighted_sum<float>}; }

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
PixelLoops pixel_loops(InstructionSet set) { return BOXCAR_FOR_SET(set, loops); }
}  // namespace boxcar::simd
#endif
