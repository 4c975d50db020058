#pragma once

#include "engine/graph/ops/axes.h"

// Elementwise operators on any dtype. Their inputs broadcast as in NumPy.

namespace boxcar {

/// x -> f(x).
struct Unary {
  // clang-format off
  enum class Kind {
    kAbs, kCeil, kCos, kErf, kExp, kFloor, kLeakyRelu, kLog, kNeg, kReciprocal, kRound, kSign,
    kSin, kSoftplus, kSqrt, kTanh,
  };
  // clang-format on

  Kind kind = Kind::kAbs;
  float slope = 0;  ///< LeakyRelu's.

  const char* name() const;
  Traits traits() const {
    // The others could overflow half precision, or are for arithmetic on boxes.
    const bool activates = kind == Kind::kErf || kind == Kind::kLeakyRelu ||
                           kind == Kind::kSoftplus || kind == Kind::kTanh;
    const Reads operand = activates ? Reads::kFeatures : Reads::kNumbers;
    return Traits(name(), {operand}, Gives::kLikeFirst, Reuses::kInPlace, Gaps::kNo,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// a, b -> f(a, b). Integers wrap around, and dividing one by zero is an error.
struct Binary {
  /// kMod has the sign of b, and kFmod that of a.
  enum class Kind { kAdd, kSub, kMul, kDiv, kPow, kMod, kFmod, kMin, kMax, kPRelu };

  Kind kind = Kind::kSub;

  const char* name() const;
  Traits traits() const {
    // A power could overflow half precision.
    const Reads operand = kind == Kind::kPow ? Reads::kNumbers : Reads::kFeatures;
    return Traits(name(), {operand}, Gives::kLikeLargest, Reuses::kInPlace, Gaps::kYes,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// a, b -> bool.
struct Compare {
  enum class Kind { kEqual, kNotEqual, kGreater, kGreaterOrEqual };

  Kind kind = Kind::kEqual;

  const char* name() const;
  Traits traits() const {
    return Traits(name(), {Reads::kNumbers}, Gives::kLikeLargest, Reuses::kNever, Gaps::kYes,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// condition, a, b -> a where the condition holds, and b elsewhere.
struct Where {
  Traits traits() const {
    return Traits("Where", {Reads::kFeatures}, Gives::kLikeLargest, Reuses::kNever, Gaps::kYes,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// x, and optionally a tensor whose dtype replaces `to` -> x in that dtype. A float that an
/// integer cannot hold becomes the nearest that it can, and NaN becomes 0.
struct Cast {
  DType to = DType::kF32;

  Traits traits() const {
    return Traits("Cast", {Reads::kFeatures, Reads::kType}, Gives::kLikeLargest, Reuses::kSameType,
                  Gaps::kYes, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// Scalars start, limit, delta -> the numbers from start up to limit.
struct Range {
  Traits traits() const {
    return Traits("Range", {Reads::kShape}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(Inputs inputs) const;
};

}  // namespace boxcar
