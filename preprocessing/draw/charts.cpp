#include "preprocessing/draw/charts.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <opencv2/imgproc.hpp>

#include "engine/base/text.h"

namespace boxcar {
namespace {

constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;
constexpr double kFontScale = 0.5;
constexpr int kTextHeight = 11;
constexpr int kGap = 10;
constexpr int kMargin = 50;
constexpr size_t kLongestName = 28;

constexpr uint32_t kInk = 0x202020;
constexpr uint32_t kPaper = 0xFFFFFF;
constexpr uint32_t kGrid = 0xE4E4E4;
constexpr uint32_t kFaint = 0xC8C8C8;
constexpr uint32_t kFullCell = 0x0B4A8F;
constexpr std::array<uint32_t, kChartColors> kColors = {0x0072B2, 0xE69F00, 0x009E73, 0xD55E00,
                                                        0xCC79A7, 0x56B4E9, 0x7B3294, 0x8C564B,
                                                        0xA6B727, 0xE7298A};

cv::Scalar color_of(uint32_t rgb) {
  return {1.0 * (rgb >> 16U), 1.0 * ((rgb >> 8U) & 255U), 1.0 * (rgb & 255U)};
}

std::string shown_name(const std::string& name) {
  const std::u32string letters = from_utf8(valid_utf8(name));
  std::string text;
  for (const char32_t letter : letters.substr(0, kLongestName)) {
    text += letter >= ' ' && letter <= '~' ? static_cast<char>(letter) : '?';
  }
  return letters.size() > kLongestName ? text + "..." : text;
}

int width_of(const std::string& text) {
  return cv::getTextSize(text, kFont, kFontScale, 1, nullptr).width;
}

int widest_name(const std::vector<std::string>& names) {
  int widest = 0;
  for (const std::string& name : names) widest = std::max(widest, width_of(shown_name(name)));
  return widest;
}

/// A white picture to write on.
struct Sheet {
  Sheet(int width, int height)
      : image({height, width}), canvas(height, width, CV_8UC3, image.data()) {
    canvas = color_of(kPaper);
  }

  /// `at` is halfway up the text, and the share `along` of the way through it.
  void write(const std::string& text, cv::Point at, double along, uint32_t color = kInk) {
    at += cv::Point(-static_cast<int>(along * width_of(text)), kTextHeight / 2);
    cv::putText(canvas, text, at, kFont, kFontScale, color_of(color), 1, cv::LINE_AA);
  }

  /// The same, for text that reads upwards.
  void write_upwards(const std::string& text, cv::Point at, double along) {
    Sheet strip(width_of(text) + 2, 2 * kTextHeight);
    strip.write(text, {1, kTextHeight}, 0);
    cv::Mat turned;
    cv::rotate(strip.canvas, turned, cv::ROTATE_90_COUNTERCLOCKWISE);
    const cv::Point corner(at.x - kTextHeight, at.y - static_cast<int>((1 - along) * turned.rows));
    const cv::Rect place = cv::Rect(corner, turned.size()) & cv::Rect({}, canvas.size());
    if (!place.empty()) turned(place - corner).copyTo(canvas(place));
  }

  template <class Chart>
  void write_titles(const Chart& chart, const cv::Rect& plot) {
    write(chart.title, {kGap, kMargin / 2}, 0);
    write(chart.x_axis, {plot.x + plot.width / 2, canvas.rows - 2 * kGap}, 0.5);
    write_upwards(chart.y_axis, {2 * kGap, plot.y + plot.height / 2}, 0.5);
  }

  Image image;
  cv::Mat canvas;
};

void draw_grid(Sheet& sheet, const cv::Rect& plot) {
  constexpr int kSteps = 5;
  for (int step = 0; step <= kSteps; ++step) {
    const int x = plot.x + plot.width * step / kSteps;
    const int y = plot.br().y - plot.height * step / kSteps;
    cv::line(sheet.canvas, {x, plot.y}, {x, plot.br().y}, color_of(kGrid));
    cv::line(sheet.canvas, {plot.x, y}, {plot.br().x, y}, color_of(kGrid));
    const std::string tick = cat(1.0 * step / kSteps);
    sheet.write(tick, {x, plot.br().y + kGap + kTextHeight / 2}, 0.5);
    sheet.write(tick, {plot.x - kGap, y}, 1);
  }
}

}  // namespace

Image draw_chart(const LineChart& chart) {
  constexpr int kSwatch = 24;
  constexpr int kLegendRow = 26;
  constexpr int kSubpixelBits = 4;
  const cv::Rect plot(kMargin + 3 * kGap, kMargin, 500, 400);
  int names = 0;
  int figures = 0;
  for (const LineChart::Line& line : chart.lines) {
    names = std::max(names, width_of(shown_name(line.name)));
    figures = std::max(figures, width_of(line.figure));
  }
  const int legend = plot.br().x + 2 * kGap;
  const int right = legend + kSwatch + names + figures + 3 * kGap;
  Sheet sheet(std::max(right, width_of(chart.title)) + 2 * kGap, plot.br().y + kMargin + kGap);
  sheet.write_titles(chart, plot);
  draw_grid(sheet, plot);

  const auto place = [&](const std::array<double, 2>& point) {
    const cv::Point2d at(plot.x + point[0] * plot.width, plot.br().y - point[1] * plot.height);
    return cv::Point(at * double{1U << kSubpixelBits});
  };
  const auto draw = [&](const LineChart::Line& line, uint32_t color, int thickness) {
    if (line.points.empty()) return;
    std::vector<cv::Point> points(line.points.size());
    std::ranges::transform(line.points, points.begin(), place);
    cv::polylines(sheet.canvas, points, false, color_of(color), thickness, cv::LINE_AA,
                  kSubpixelBits);
  };
  for (const LineChart::Line& line : chart.lines) {
    if (line.name.empty()) draw(line, kFaint, 1);
  }
  int y = plot.y + kGap;
  size_t colored = 0;
  for (const LineChart::Line& line : chart.lines) {
    if (line.name.empty()) continue;
    const uint32_t color = line.bold ? kInk : kColors[colored++ % kColors.size()];
    draw(line, color, line.bold ? 2 : 1);
    cv::line(sheet.canvas, {legend, y}, {legend + kSwatch, y}, color_of(color), 3);
    sheet.write(shown_name(line.name), {legend + kSwatch + kGap, y}, 0);
    sheet.write(line.figure, {right, y}, 1);
    y += kLegendRow;
  }
  for (const auto& mark : chart.marks) {
    cv::circle(sheet.canvas, place(mark), 7U << kSubpixelBits, color_of(kInk), 1, cv::LINE_AA,
               kSubpixelBits);
  }
  return sheet.image;
}

Image draw_chart(const CountChart& chart) {
  const int rows = static_cast<int>(chart.rows.size());
  const int columns = static_cast<int>(chart.columns.size());
  int side = std::max(28, 360 / std::max(columns, 1));
  for (const auto& row : chart.counts) {
    for (const int64_t count : row) side = std::max(side, width_of(cat(count)) + kGap / 2);
  }
  const bool names_fit_across = widest_name(chart.columns) + kGap <= side;
  const cv::Rect plot(kMargin + widest_name(chart.rows), kMargin, side * columns, side * rows);
  Sheet sheet(std::max(plot.br().x, width_of(chart.title)) + 2 * kGap,
              plot.br().y + kMargin + (names_fit_across ? kGap : widest_name(chart.columns)));
  sheet.write_titles(chart, plot);

  for (int y = 0; y < rows; ++y) {
    const std::vector<int64_t>& row = chart.counts[y];
    const double total = std::max(std::accumulate(row.begin(), row.end(), 0.0), 1.0);
    sheet.write(shown_name(chart.rows[y]), {plot.x - kGap, plot.y + y * side + side / 2}, 1);
    for (int x = 0; x < columns; ++x) {
      const cv::Rect cell(plot.x + x * side, plot.y + y * side, side + 1, side + 1);
      const double share = row[x] / total;
      const cv::Scalar shade = color_of(kFullCell) * share + color_of(kPaper) * (1 - share);
      cv::rectangle(sheet.canvas, cell, shade, cv::FILLED);
      cv::rectangle(sheet.canvas, cell, color_of(kGrid));
      const cv::Point middle = cell.tl() + cv::Point(side / 2, side / 2);
      if (row[x] > 0) sheet.write(cat(row[x]), middle, 0.5, share > 0.6 ? kPaper : kInk);
    }
  }
  for (int x = 0; x < columns; ++x) {
    const cv::Point at(plot.x + x * side + side / 2, plot.br().y + kGap);
    const std::string name = shown_name(chart.columns[x]);
    names_fit_across ? sheet.write(name, at + cv::Point(0, kTextHeight / 2), 0.5)
                     : sheet.write_upwards(name, at, 1);
  }
  return sheet.image;
}

}  // namespace boxcar
