#pragma once

#include "engine/backends/cuda/runtime/stream.h"
#include "preprocessing/recipe/steps.h"

namespace boxcar::cuda {

/// One launch: a resize or a window, then a few pointwise steps. Its addresses are the device's.
struct Pass {
  static constexpr int kMostSteps = 8;

  enum class Source { kWindow, kFloats, kFixedPoint, kOpenCv };
  /// A Filter. For a window, `first` is what window_sources() gives.
  struct Axis {
    const int32_t* first = nullptr;
    const void* weights = nullptr;  ///< Floats for kFloats, and else int32.
    int taps = 0;
    int stride = 0;
    int shift = 0;
  };
  struct Pointwise {
    enum class Kind { kGrayscale, kConvert, kSwap, kNormalize };

    Kind kind = Kind::kConvert;
    bool gives_bytes = false;
    Channels subtracted{};
    Channels factor{};  ///< What a Convert multiplies by, or a Normalize divides by.
  };
  /// Three channels. Strides are in elements.
  struct Pixels {
    void* data = nullptr;
    bool bytes = false;
    Size size;
    int64_t channel_stride = 1;
    int64_t pixel_stride = 3;
  };

  Source source = Source::kWindow;
  Axis across;
  Axis down;
  Channels fill{};
  int step_count = 0;
  Pointwise steps[kMostSteps];

  Pixels input;
  Size size;
  Pixels output;  ///< Past `size`, it gets zeros.
};

void enqueue(const Pass& pass, Stream& stream);

}  // namespace boxcar::cuda
