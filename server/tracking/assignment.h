#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace boxcar {

/// A row and a column that may be partners, and what that is worth, which is more than 0.
struct Pairing {
  int32_t row;
  int32_t column;
  float gain;
};

inline constexpr int32_t kUnpaired = -1;

/// Each row's column, or kUnpaired, such that no column is taken twice and the sum of the gains is
/// the greatest. `pairings` is sorted by row. A row costs time only for the rivals that it
/// displaces.
std::vector<int32_t> best_assignment(int32_t rows, int32_t columns,
                                     std::span<const Pairing> pairings);

}  // namespace boxcar
