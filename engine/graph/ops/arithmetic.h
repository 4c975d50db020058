#pragma once

#include "engine/graph/ops/axes.h"

// Elementwise operators on any dtype. Their inputs broadcast as in NumPy.

namespace boxcar {

/// x -> f(x).
struct Unary {
  static constexpr const char* kName = "Unary";
  // clang-format off
  enum class Kind {
    kAbs, kCeil, kCos, kErf, kExp, kFloor, kLeakyRelu, kLog, kNeg, kReciprocal, kRound, kSign,
    kSin, kSoftplus, kSqrt, kTanh,
  };
  // clang-format on

  Kind kind = Kind::kAbs;
  float slope = 0;  ///< LeakyRelu's.

  const char* name() const;
  Types infer(const Types& inputs) const;
};

/// a, b -> f(a, b). Integers wrap around, and dividing one by zero is an error.
struct Binary {
  static constexpr const char* kName = "Binary";
  /// kMod has the sign of b, and kFmod that of a.
  enum class Kind { kAdd, kSub, kMul, kDiv, kPow, kMod, kFmod, kMin, kMax, kPRelu };

  Kind kind = Kind::kSub;

  const char* name() const;
  Types infer(const Types& inputs) const;
};

/// a, b -> bool.
struct Compare {
  static constexpr const char* kName = "Compare";
  enum class Kind { kEqual, kNotEqual, kGreater, kGreaterOrEqual };

  Kind kind = Kind::kEqual;

  const char* name() const;
  Types infer(const Types& inputs) const;
};

/// condition, a, b -> a where the condition holds, and b elsewhere.
struct Where {
  static constexpr const char* kName = "Where";

  Types infer(const Types& inputs) const;
};

/// x, and optionally a tensor whose dtype replaces `to` -> x in that dtype. A float that an
/// integer cannot hold becomes the nearest that it can, and NaN becomes 0.
struct Cast {
  static constexpr const char* kName = "Cast";
  DType to = DType::kF32;

  Types infer(const Types& inputs) const;
};

/// Scalars start, limit, delta -> the numbers from start up to limit.
struct Range {
  static constexpr const char* kName = "Range";

  static bool shapes_from(size_t /*input*/) { return true; }
  Types infer(Inputs inputs) const;
};

}  // namespace boxcar
