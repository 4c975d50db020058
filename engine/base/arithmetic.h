#pragma once

#include <cstdint>

namespace boxcar {

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Cuts `extent` into equal parts of at most `most`, each a multiple of `multiple`.
constexpr int64_t even_part(int64_t extent, int64_t most, int64_t multiple) {
  return round_up(ceil_div(extent, ceil_div(extent, most)), multiple);
}

}  // namespace boxcar
