#pragma once

#include "engine/graph/ops/axes.h"

// Products of two activations. Their leading axes broadcast.

namespace boxcar {

/// a [..., M, K], b [..., K, N] -> [..., M, N]. As in NumPy, either may be a vector.
struct MatMul {
  struct Extents {
    Shape batch;
    int64_t rows = 1;
    int64_t depth = 1;
    int64_t columns = 1;
  };
  static Extents extents(const Shape& a, const Shape& b);

  static double multiply_adds(const Types& inputs, const Types& outputs);
  Traits traits() const {
    return Traits("MatMul", {Reads::kFeatures}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::products(multiply_adds));
  }
  Types infer(const Types& inputs) const;
};

/// softmax(scale * queries * keys + mask) * values, with the heads among the leading axes. A query
/// whose keys are all masked gives zeros.
///
/// queries [..., Q, D], keys [..., D, L], values [..., L, E], and optionally a mask that broadcasts
/// to [..., Q, L], either f32 or true where a key counts -> [..., Q, E].
struct ScaledAttention {
  float scale = 0;  ///< Positive, or 0 for 1 / sqrt(D).

  float scale_for(int64_t depth) const;
  static double multiply_adds(const Types& inputs, const Types& outputs);
  Traits traits() const {
    return Traits("ScaledAttention",
                  {Reads::kFeatures, Reads::kFeatures, Reads::kFeatures, Reads::kNumbers},
                  Gives::kPlain, Reuses::kNever, Gaps::kYes, Effort::products(multiply_adds));
  }
  Types infer(const Types& inputs) const;
};

/// Where matrix `index` of a `batch` starts, in a plain tensor whose leading axes broadcast to it.
int64_t matrix_offset(const Shape& shape, const Shape& batch, int64_t index);

}  // namespace boxcar
