#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "preprocessing/device/image.h"

// Charts as pictures. The font has only ASCII, and any other character shows as a question mark.

namespace boxcar {

/// Both axes run from 0 to 1.
struct LineChart {
  struct Line {
    std::string name;    ///< A line without one is faint, and is not in the legend.
    std::string figure;  ///< Follows the name in the legend.
    std::vector<std::array<double, 2>> points;
    bool bold = false;
  };

  std::string title;
  std::string x_axis;
  std::string y_axis;
  std::vector<Line> lines;
  std::vector<std::array<double, 2>> marks;  ///< Points to ring.
};

/// How many named lines get colours of their own.
inline constexpr size_t kChartColors = 10;

/// A table of counts, each shaded by its share of its row.
struct CountChart {
  std::string title;
  std::string x_axis;
  std::string y_axis;
  std::vector<std::string> rows;
  std::vector<std::string> columns;
  std::vector<std::vector<int64_t>> counts;
};

Image draw_chart(const LineChart& chart);
Image draw_chart(const CountChart& chart);

}  // namespace boxcar
