#pragma once

#include "engine/graph/ops/shape_rule.h"

namespace boxcar {

/// x [N, C, ...], then scale, bias, mean and variance, each [C] -> as x.
struct BatchNorm {
  float epsilon = 1e-5F;

  Traits traits() const {
    return Traits("BatchNorm", {Reads::kFeatures, Reads::kNumbers}, Gives::kLikeLargest,
                  Reuses::kNever, Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x [N, C, H, W], scale [C], bias [C] -> as x. Each group of channels of each image is normalized
/// over all its cells.
struct GroupNorm {
  int groups = 1;
  float epsilon = 1e-5F;

  Traits traits() const {
    return Traits("GroupNorm", {Reads::kMap, Reads::kNumbers}, Gives::kMap, Reuses::kInPlace,
                  Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x [..., C], scale [C], bias [C] -> as x.
struct LayerNorm {
  float epsilon = 1e-5F;

  Traits traits() const {
    // Its input is a transformer's running sum, and rounding that to half precision costs more than
    // rounding all its layers.
    return Traits("LayerNorm", {Reads::kTable, Reads::kNumbers}, Gives::kPlain, Reuses::kNever,
                  Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// Each run of B channels holds the logits of B values, and gives their mean under its softmax. A
/// YOLO measures the sides of its boxes so.
///
/// logits [N, G * B, H, W], values [B] -> [N, G, H, W].
struct ExpectedValues {
  Traits traits() const {
    return Traits("ExpectedValues", {Reads::kNumbers}, Gives::kMap, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

struct Softmax {
  int64_t axis = -1;

  Traits traits() const {
    // With a mask, its input would overflow half precision.
    return Traits("Softmax", {Reads::kNumbers}, Gives::kPlain, Reuses::kNever, Gaps::kYes,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
