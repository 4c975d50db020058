#include "server/tracking/assignment.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace boxcar {
namespace {

using Gains = std::vector<std::vector<float>>;

/// Tries every way to pair the rows from `row` on. A gain of 0 is no pairing.
double best_by_trial(const Gains& gains, size_t row, unsigned taken) {
  if (row == gains.size()) return 0;
  double best = best_by_trial(gains, row + 1, taken);
  for (size_t column = 0; column < gains[row].size(); ++column) {
    if (gains[row][column] == 0 || (taken >> column & 1U) != 0) continue;
    best = std::max(best, gains[row][column] + best_by_trial(gains, row + 1, taken | 1U << column));
  }
  return best;
}

TEST(Assignment, GainsAsMuchAsTryingEveryWay) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 1500; ++trial) {
    const auto rows = static_cast<int32_t>(random() % 7);
    const auto columns = static_cast<int32_t>(random() % 7);
    const unsigned levels = trial % 2 == 0 ? 4 : 1000;  // A few levels make many ties.
    Gains gains(rows, std::vector<float>(columns));
    std::vector<Pairing> pairings;
    for (int32_t row = 0; row < rows; ++row) {
      for (int32_t column = 0; column < columns; ++column) {
        if (random() % 3 == 0) continue;
        gains[row][column] = static_cast<float>(1 + random() % levels) / levels;
        pairings.push_back({row, column, gains[row][column]});
      }
    }
    const std::vector<int32_t> chosen = best_assignment(rows, columns, pairings);
    ASSERT_EQ(std::ssize(chosen), rows);
    std::set<int32_t> taken;
    double sum = 0;
    for (int32_t row = 0; row < rows; ++row) {
      if (chosen[row] == kUnpaired) continue;
      ASSERT_TRUE(taken.insert(chosen[row]).second);
      ASSERT_GT(gains[row].at(chosen[row]), 0);
      sum += gains[row][chosen[row]];
    }
    ASSERT_NEAR(sum, best_by_trial(gains, 0, 0), 1e-9) << "trial " << trial;
  }
}

TEST(Assignment, MovesAWholeChainAlongForItsLastRow) {
  constexpr int32_t kRows = 5000;
  std::vector<Pairing> pairings;
  pairings.reserve(2 * kRows);
  for (int32_t row = 0; row < kRows; ++row) {
    pairings.push_back({row, row, 1.0001F});
    if (row + 1 < kRows) pairings.push_back({row, row + 1, 1});
  }
  pairings.back().column = 0;
  const std::vector<int32_t> chosen = best_assignment(kRows, kRows, pairings);
  for (int32_t row = 0; row < kRows; ++row) ASSERT_EQ(chosen[row], (row + 1) % kRows);
}

}  // namespace
}  // namespace boxcar
