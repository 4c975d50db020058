#pragma once

#include <cstdint>
#include <vector>

#include "preprocessing/recipe/steps.h"

namespace boxcar {

// What a resize or a window does along one axis, from `input` pixels to `output`. All rounding
// that decides the result is here, so that every device gives the same one.

/// Output `i` is the sum over t below `taps` of weights[i * stride + t] * input[first[i] + t].
/// Every tap lies within the input, except in an opencv_filter().
template <class Weight>
struct Filter {
  int taps = 0;
  int stride = 0;  ///< `taps` made even, with a weight of 0, for kernels that take them in pairs.
  std::vector<int32_t> first;
  std::vector<Weight> weights;
  /// Fixed-point weights only: sums are rounded to drop this many bits, and clamped to a byte.
  int shift = 0;
};

Filter<float> float_filter(Resize resize, int input, int output);

/// torch's uint8 arithmetic, which takes rows first and rounds to bytes after each axis.
Filter<int16_t> fixed_point_filter(Resize resize, int input, int output);

/// Pillow's, which is the same but for its weights of 22 bits.
Filter<int32_t> pillow_filter(Resize resize, int input, int output);

enum class Axis { kAcross, kDown };

/// cv::resize's INTER_LINEAR on bytes: two taps, with weights of 11 bits. A tap outside the input
/// stands for the pixel at the edge, and along a row has no weight.
Filter<int16_t> opencv_filter(Axis axis, int input, int output);

/// A bound on a filter's `taps`.
int most_taps(Resize resize, int input, int output);

/// For each output of a window that begins at `start`, the input that it shows, or -1 for the fill.
std::vector<int32_t> window_sources(PaddingMode mode, int start, int input, int output);

}  // namespace boxcar
