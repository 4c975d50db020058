#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "engine/base/anywhere.h"
#include "engine/graph/ops/arithmetic.h"

// Arithmetic that is defined for every value: integers wrap around, and NaN spreads.

namespace boxcar::host {

template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
BOXCAR_ANYWHERE bool is_nan(T value) {
  if constexpr (std::is_integral_v<T>) {
    return false;
  } else {
    return std::isnan(value);
  }
}

template <class T>
BOXCAR_ANYWHERE T add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}
template <class T>
BOXCAR_ANYWHERE T subtract(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}
template <class T>
BOXCAR_ANYWHERE T multiply(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}
template <class T>
BOXCAR_ANYWHERE T smaller(T a, T b) {
  return a < b || is_nan(a) ? a : b;
}
template <class T>
BOXCAR_ANYWHERE T larger(T a, T b) {
  return a > b || is_nan(a) ? a : b;
}
template <class T>
BOXCAR_ANYWHERE T leaky(T x, T slope) {
  return multiply(x, x > 0 ? T{1} : slope);
}

// As arguments, each of a type of its own, so that a loop over one is inlined.
inline constexpr auto kAdd = [](auto a, auto b) { return add(a, b); };
inline constexpr auto kSubtract = [](auto a, auto b) { return subtract(a, b); };
inline constexpr auto kMultiply = [](auto a, auto b) { return multiply(a, b); };
inline constexpr auto kSmaller = [](auto a, auto b) { return smaller(a, b); };
inline constexpr auto kLarger = [](auto a, auto b) { return larger(a, b); };

/// An integer that cannot hold a float gets the nearest that it can, and 0 for NaN.
template <class To, class From>
BOXCAR_ANYWHERE To convert(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

inline constexpr const char* kDividedByZero = "an integer is divided by zero";

/// An integer `b` is not 0, here and in remainder_of().
template <class T>
BOXCAR_ANYWHERE T divide(T a, T b) {
  if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    if (b == -1) return subtract(T{0}, a);
  }
  return a / b;
}

template <class T>
BOXCAR_ANYWHERE T remainder_of(T a, T b, bool sign_of_divisor) {
  T rest;
  if constexpr (std::is_integral_v<T>) {
    rest = subtract(a, multiply(divide(a, b), b));
  } else {
    rest = std::fmod(a, b);
  }
  return sign_of_divisor && rest != 0 && (rest > 0) != (b > 0) ? add(rest, b) : rest;
}

template <class T>
BOXCAR_ANYWHERE T power(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    // Not through pow(), which on a GPU can fall just short of a whole number.
    T result = 1;
    for (T rest = b; rest > 0; rest /= 2, a = multiply(a, a)) {
      if (rest % 2 == 1) result = multiply(result, a);
    }
    if (b > 0) return result;
  }
  using Real = std::conditional_t<std::is_integral_v<T>, double, T>;
  return b == 2 ? multiply(a, a) : convert<T>(std::pow(static_cast<Real>(a), static_cast<Real>(b)));
}

template <class T>
BOXCAR_ANYWHERE T apply(const Unary& op, T x) {
  using Kind = Unary::Kind;
  const auto real = static_cast<std::conditional_t<std::is_integral_v<T>, double, T>>(x);
  switch (op.kind) {
    case Kind::kAbs:
      return real < 0 ? subtract(T{0}, x) : x;
    case Kind::kNeg:
      return multiply(x, static_cast<T>(-1));
    case Kind::kSign:
      return real < 0 ? static_cast<T>(-1) : real > 0 ? T{1} : x;
    case Kind::kCeil:
      return convert<T>(std::ceil(real));
    case Kind::kFloor:
      return convert<T>(std::floor(real));
    case Kind::kRound:
      return convert<T>(std::nearbyint(real));
    case Kind::kCos:
      return convert<T>(std::cos(real));
    case Kind::kSin:
      return convert<T>(std::sin(real));
    case Kind::kTanh:
      return convert<T>(std::tanh(real));
    case Kind::kErf:
      return convert<T>(std::erf(real));
    case Kind::kExp:
      return convert<T>(std::exp(real));
    case Kind::kLog:
      return convert<T>(std::log(real));
    case Kind::kSqrt:
      return convert<T>(std::sqrt(real));
    case Kind::kReciprocal:
      return convert<T>(1 / real);
    case Kind::kSoftplus:
      return convert<T>(std::log1p(std::exp(-std::abs(real))) + (real > 0 ? real : 0));
    case Kind::kLeakyRelu:
      return leaky(x, convert<T>(op.slope));
  }
  return x;
}

/// What a Compare gives in each case, so that a loop need not ask for its kind.
struct Outcomes {
  explicit Outcomes(Compare::Kind kind)
      : if_equal(kind == Compare::Kind::kEqual || kind == Compare::Kind::kGreaterOrEqual),
        if_greater(kind != Compare::Kind::kEqual),
        otherwise(kind == Compare::Kind::kNotEqual) {}

  template <class T>
  BOXCAR_ANYWHERE uint8_t operator()(T a, T b) const {
    return a == b ? if_equal : a > b ? if_greater : otherwise;
  }

  bool if_equal;
  bool if_greater;
  bool otherwise;
};

}  // namespace boxcar::host
