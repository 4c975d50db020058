#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "engine/base/text.h"
#include "engine/tensor/tensor.h"
#include "engine/tensor/visit_dtype.h"

namespace boxcar {

/// The first, in words, or "" if there is none. Integers must be equal, and floats within
/// `tolerance` times the largest finite magnitude that is expected.
inline std::string difference(const Tensor& actual, const Tensor& expected, float tolerance) {
  if (actual.type != expected.type) {
    return cat(to_string(actual.type), " should be ", to_string(expected.type));
  }
  std::string found;
  visit_dtype(expected.type.dtype, [&]<class T>(T) {
    const auto ours = actual.values<T>();
    const auto theirs = expected.values<T>();
    double allowed = 0;
    if constexpr (std::is_floating_point_v<T>) {
      for (const double value : theirs) {
        if (std::isfinite(value)) allowed = std::max(allowed, tolerance * std::abs(value));
      }
    }
    for (size_t i = 0; i < ours.size() && found.empty(); ++i) {
      const auto a = static_cast<double>(ours[i]);
      const auto b = static_cast<double>(theirs[i]);
      if (ours[i] == theirs[i] || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) < allowed)
        continue;
      found = cat("element ", i, " of ", to_string(actual.type), " is ", a, ", not ", b);
    }
  });
  return found;
}

}  // namespace boxcar
