#pragma once

#include <algorithm>
#include <cmath>

#include "engine/base/anywhere.h"
#include "engine/graph/ops/shape_rule.h"

namespace boxcar {

/// How a window slides over both spatial axes.
struct Window {
  int stride = 1;
  int pad = 0;
  int dilation = 1;

  /// The number of places that a window of `kernel` taps takes along `extent`. Fails if none.
  int64_t places(int64_t extent, int64_t kernel) const;
  /// The input index under a tap, which is outside the input where it falls on padding.
  int64_t source(int64_t place, int64_t tap) const { return place * stride - pad + tap * dilation; }

  struct Taps {
    int64_t first;
    int64_t end;
  };
  /// The taps at one place that do not fall on padding.
  Taps taps_inside(int64_t place, int64_t kernel, int64_t extent) const {
    Taps taps{0, kernel};
    while (taps.first < taps.end && source(place, taps.first) < 0) ++taps.first;
    while (taps.first < taps.end && source(place, taps.end - 1) >= extent) --taps.end;
    return taps;
  }
};

/// x [N, C, H, W] -> [N, C, H', W'].
struct MaxPool {
  int kernel = 1;
  Window window;

  Traits traits() const {
    return Traits("MaxPool", {Reads::kMap}, Gives::kMap, Reuses::kNever, Gaps::kYes,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x [N, C, H, W] -> [N, C, 1, 1].
struct GlobalAveragePool {
  Traits traits() const {
    return Traits("GlobalAveragePool", {Reads::kMap}, Gives::kMap, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x [N, C, h, w], like [*, *, H, W] -> [N, C, H, W]. Only the shape of `like` is read.
struct ResizeNearest {
  Traits traits() const {
    return Traits("ResizeNearest", {Reads::kMap, Reads::kType}, Gives::kMap, Reuses::kNever,
                  Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// The input index that PyTorch's "nearest" mode takes, with its float32 rounding.
BOXCAR_ANYWHERE inline int64_t nearest_source(int64_t index, int64_t from, int64_t to) {
  const float scale = static_cast<float>(from) / static_cast<float>(to);
  return std::min(static_cast<int64_t>(static_cast<float>(index) * scale), from - 1);
}

}  // namespace boxcar
