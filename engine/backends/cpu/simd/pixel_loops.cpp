#include <limits>

#include "engine/backends/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/pixel_loops.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {
namespace {

/// kPixels outputs from `x` on, over the kernel's columns from `first_tap` up to `end_tap`.
template <int kPixels>
HWY_INLINE void depthwise_pixels(const DepthwiseRow& row, int64_t x, int64_t first_tap,
                                 int64_t end_tap) {
  const int64_t channels = row.channels;
  const int64_t next_pixel = row.window.stride * channels;
  const int64_t next_tap = row.window.dilation * channels;
  const int64_t start = row.window.source(x, first_tap) * channels;
  each_vector(0, channels, [&](int64_t c, auto part) BOXCAR_INLINE_LAMBDA {
    V sums[kPixels];
    BOXCAR_UNROLL
    for (V& sum : sums) sum = part.load(row.bias + c);
    for (int64_t i = 0; i < row.kernel_rows; ++i) {
      int64_t at = start + i * next_tap * row.input_width + c;
      const float* weights = row.weights + i * row.kernel_columns * channels + c;
      for (int64_t j = first_tap; j < end_tap; ++j, at += next_tap) {
        const V weight = part.load(weights + j * channels);
        BOXCAR_UNROLL
        for (int p = 0; p < kPixels; ++p) {
          sums[p] = hn::MulAdd(part.load(row.input + at + p * next_pixel), weight, sums[p]);
        }
      }
    }
    BOXCAR_UNROLL
    for (int p = 0; p < kPixels; ++p) {
      part.store(activated(row.activation, sums[p]), row.output + (x + p) * channels + c);
    }
  });
}

void depthwise(const DepthwiseRow& shared) {
  constexpr int kRun = 8;  // Enough independent sums to hide the latency of a multiply-add.
  const DepthwiseRow row = shared;  // A copy, which the stores cannot alias.
  const int64_t taps = row.kernel_columns;
  for (int64_t x = 0; x < row.output_width;) {
    if (x + kRun <= row.output_width && row.window.source(x, 0) >= 0 &&
        row.window.source(x + kRun - 1, taps - 1) < row.input_width) {
      depthwise_pixels<kRun>(row, x, 0, taps);
      x += kRun;
    } else {
      const Window::Taps inside = row.window.taps_inside(x, taps, row.input_width);
      depthwise_pixels<1>(row, x++, inside.first, inside.end);
    }
  }
}

void maximum(Pixels pixels, int64_t channels, float* output) {
  each_vector(0, channels, [&](int64_t c, auto part) BOXCAR_INLINE_LAMBDA {
    V largest = all(-std::numeric_limits<float>::infinity());
    for (const float* pixel : pixels) largest = hn::Max(largest, part.load(pixel + c));
    part.store(largest, output + c);
  });
}

template <int kVectors, class Access>
HWY_INLINE void weigh(Pixels pixels, const float* weights, int64_t c, Access part, float* output) {
  V sums[kVectors];
  BOXCAR_UNROLL
  for (V& sum : sums) sum = all(0);
  for (size_t i = 0; i < pixels.size(); ++i) {
    BOXCAR_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[v] = hn::MulAdd(all(weights[i]), part.load(pixels[i] + c + v * kLanes), sums[v]);
    }
  }
  BOXCAR_UNROLL
  for (int v = 0; v < kVectors; ++v) part.store(sums[v], output + c + v * kLanes);
}

void weighted_sum(Pixels pixels, const float* weights, int64_t channels, float* output) {
  constexpr int kVectors = 8;
  int64_t done = 0;
  for (; done + kVectors * kLanes <= channels; done += kVectors * kLanes) {
    weigh<kVectors>(pixels, weights, done, Whole{}, output);
  }
  each_vector(done, channels, [&](int64_t c, auto part) BOXCAR_INLINE_LAMBDA {
    weigh<1>(pixels, weights, c, part, output);
  });
}

PixelLoops loops() { return {depthwise, maximum, weighted_sum}; }

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
PixelLoops pixel_loops(InstructionSet set) { return BOXCAR_FOR_SET(set, loops); }
}  // namespace boxcar::simd
#endif
