#include "engine/masks/region.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <utility>

namespace boxcar {
namespace {

/// pycocotools walks an outline on a grid that is this many times finer than the pixels.
constexpr int kFineness = 5;
/// Which of a pixel's fine cells has its centre.
constexpr int kMiddle = kFineness / 2;

using Cell = std::array<int, 2>;

/// Negative values round otherwise than std::lround's, and pycocotools' pixels depend on that.
int rounded(double value) {
  return static_cast<int>(value + 0.5);  // NOLINT(bugprone-incorrect-roundings)
}

/// Visits a cell for each step along the edge's longer axis. The cells are the same both ways.
template <class Visit>
void walk_edge(Cell from, Cell to, const Visit& visit) {
  const int along = std::abs(to[0] - from[0]) >= std::abs(to[1] - from[1]) ? 0 : 1;
  const int across = 1 - along;
  const bool backwards = from[along] > to[along];
  if (backwards) std::swap(from, to);
  const int steps = to[along] - from[along];
  const double slope = static_cast<double>(to[across] - from[across]) / std::max(steps, 1);
  for (int i = 0; i <= steps; ++i) {
    const int step = backwards ? steps - i : i;
    Cell cell{};
    cell[along] = from[along] + step;
    cell[across] = rounded(from[across] + slope * step);
    visit(cell);
  }
}

/// Wherever the outline crosses the middle of a column, the pixel below. They come in order.
std::vector<int64_t> crossings_of(const std::vector<double>& points, Size size) {
  const size_t corners = points.size() / 2;
  const auto corner = [&](size_t i) {
    const size_t at = 2 * (i % corners);
    return Cell{rounded(kFineness * points[at]), rounded(kFineness * points[at + 1])};
  };
  std::vector<int64_t> crossings;
  std::optional<Cell> last;
  const auto step_to = [&](Cell cell) {
    const Cell before = std::exchange(last, cell).value_or(cell);
    const int left = cell[0] < before[0] ? cell[0] : cell[0] - 1;
    const int column = left / kFineness;
    if (cell[0] == before[0] || left % kFineness != kMiddle || column >= size.width) return;
    const int row = (std::min(cell[1], before[1]) + kMiddle) / kFineness;
    crossings.push_back(int64_t{column} * size.height + std::clamp(row, 0, size.height));
  };
  for (size_t i = 0; i < corners; ++i) walk_edge(corner(i), corner(i + 1), step_to);
  std::ranges::sort(crossings);
  return crossings;
}

}  // namespace

Region region_of_runs(std::span<const uint32_t> run_lengths) {
  Region region;
  region.reserve(run_lengths.size() / 2);
  int64_t at = 0;
  for (size_t i = 0; i < run_lengths.size(); at += run_lengths[i++]) {
    if (i % 2 == 1 && run_lengths[i] > 0) region.push_back({at, at + run_lengths[i]});
  }
  return region;
}

Region region_of_polygons(const std::vector<std::vector<double>>& polygons, Size size) {
  std::vector<PixelSpan> spans;
  for (const std::vector<double>& points : polygons) {
    std::vector<int64_t> crossings = crossings_of(points, size);
    crossings.push_back(int64_t{size.height} * size.width);
    for (size_t i = 1; i < crossings.size(); i += 2) {
      if (crossings[i - 1] < crossings[i]) spans.push_back({crossings[i - 1], crossings[i]});
    }
  }
  std::ranges::sort(spans, {}, &PixelSpan::begin);
  Region region;
  for (const PixelSpan& span : spans) {
    if (region.empty() || region.back().end < span.begin) region.push_back(span);
    region.back().end = std::max(region.back().end, span.end);
  }
  return region;
}

int64_t area_of(const Region& region) {
  int64_t area = 0;
  for (const PixelSpan& span : region) area += span.end - span.begin;
  return area;
}

int64_t shared_area(const Region& a, const Region& b) {
  int64_t area = 0;
  for (size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    area += std::max<int64_t>(std::min(a[i].end, b[j].end) - std::max(a[i].begin, b[j].begin), 0);
    ++(a[i].end < b[j].end ? i : j);
  }
  return area;
}

}  // namespace boxcar
