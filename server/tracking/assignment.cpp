#include "server/tracking/assignment.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

namespace boxcar {
namespace {

constexpr double kFar = std::numeric_limits<double>::infinity();

/// The Hungarian method on a sparse graph. Rows are added one at a time, each by the cheapest chain
/// of displacements, which Dijkstra's search finds. A cost is a gain's negative. Each row also has
/// a column of its own that costs nothing, and that stands for having no partner.
class Solver {
 public:
  Solver(int32_t rows, int32_t columns, std::span<const Pairing> pairings)
      : real_columns_(columns),
        pairings_(pairings),
        starts_(rows + 1),
        column_of_(rows, kUnpaired),
        row_prices_(rows),
        columns_(static_cast<size_t>(columns) + rows) {
    for (const Pairing& pairing : pairings) ++starts_[pairing.row + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  }

  std::vector<int32_t> solve() && {
    for (int32_t row = 0; row < std::ssize(column_of_); ++row) {
      if (starts_[row] != starts_[row + 1]) add(row);
    }
    for (int32_t& column : column_of_) column = column < real_columns_ ? column : kUnpaired;
    return std::move(column_of_);
  }

 private:
  struct Column {
    double price = 0;
    double distance = kFar;
    int32_t row = kUnpaired;
    int32_t reached_from = kUnpaired;
    bool is_settled = false;
  };

  void add(int32_t row) {
    const int32_t end = nearest_free_column(row);
    const double length = columns_[end].distance;
    // These prices keep every cost less its prices at 0 or more, and at 0 for partners.
    row_prices_[row] = length;
    for (const int32_t index : reached_) {
      Column& column = columns_[index];
      if (column.is_settled) {
        row_prices_[column.row] += length - column.distance;
        column.price -= length - column.distance;
      }
      column.distance = kFar;
      column.is_settled = false;
    }
    for (int32_t index = end; index != kUnpaired;) {
      Column& column = columns_[index];
      column.row = column.reached_from;
      index = std::exchange(column_of_[column.row], index);
    }
  }

  int32_t nearest_free_column(int32_t row) {
    reached_.clear();
    queue_.clear();
    reach_from(row, 0);
    while (true) {  // The row's own column is free, so this ends.
      std::ranges::pop_heap(queue_, std::greater());
      const auto [distance, index] = queue_.back();
      queue_.pop_back();
      Column& column = columns_[index];
      if (column.row == kUnpaired) return index;
      if (column.is_settled) continue;
      column.is_settled = true;
      reach_from(column.row, distance);
    }
  }

  void reach_from(int32_t row, double distance) {
    const auto reach = [&](int32_t index, double cost) {
      Column& column = columns_[index];
      const double through = distance + cost - row_prices_[row] - column.price;
      if (column.is_settled || through >= column.distance) return;
      if (column.distance == kFar) reached_.push_back(index);
      column.distance = through;
      column.reached_from = row;
      queue_.emplace_back(through, index);
      std::ranges::push_heap(queue_, std::greater());
    };
    for (size_t i = starts_[row]; i < starts_[row + 1]; ++i) {
      reach(pairings_[i].column, -pairings_[i].gain);
    }
    reach(real_columns_ + row, 0);
  }

  int32_t real_columns_;
  std::span<const Pairing> pairings_;
  std::vector<size_t> starts_;  ///< Of each row's pairings.
  std::vector<int32_t> column_of_;
  std::vector<double> row_prices_;
  std::vector<Column> columns_;
  std::vector<int32_t> reached_;
  std::vector<std::pair<double, int32_t>> queue_;
};

}  // namespace

std::vector<int32_t> best_assignment(int32_t rows, int32_t columns,
                                     std::span<const Pairing> pairings) {
  return Solver(rows, columns, pairings).solve();
}

}  // namespace boxcar
