#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

// Arithmetic that is defined for every value: integers wrap around, and NaN spreads.

namespace boxcar::host {

template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

inline constexpr auto kAdd = []<class T>(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
};
inline constexpr auto kSubtract = []<class T>(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
};
inline constexpr auto kMultiply = []<class T>(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
};
inline constexpr auto kSmaller = []<class T>(T a, T b) { return a < b || std::isnan(a) ? a : b; };
inline constexpr auto kLarger = []<class T>(T a, T b) { return a > b || std::isnan(a) ? a : b; };

/// An integer that cannot hold a float gets the nearest that it can, and 0 for NaN.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

}  // namespace boxcar::host
