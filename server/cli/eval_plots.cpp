#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "preprocessing/draw/charts.h"
#include "preprocessing/draw/encode.h"
#include "server/base/log.h"
#include "server/base/table.h"
#include "server/cli/eval_report.h"
#include "server/files/output_file.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

constexpr std::array kFiles = {"precision_recall.png", "f1.png", "confusion_matrix.png"};
constexpr size_t kMostMatrixCategories = 30;
constexpr int kThresholdSteps = 200;

/// The font has only ASCII, so another name gets its place in the table of categories before it.
std::string name_of(const Evaluation& evaluation, size_t category) {
  const std::string& name = evaluation.dataset.categories[category].name;
  const auto is_ascii = [](char letter) { return letter >= ' ' && letter <= '~'; };
  return !name.empty() && std::ranges::all_of(name, is_ascii) ? name
                                                              : cat('#', category + 1, ' ', name);
}

/// Places in `categories`, from that with the most objects down.
std::vector<size_t> commonest_first(const Evaluation& evaluation,
                                    const std::vector<size_t>& categories) {
  std::vector<size_t> order(categories.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t place) {
    return evaluation.boxes.ranked[categories[place]].objects;
  });
  return order;
}

LineChart precision_recall(const Evaluation& evaluation) {
  std::vector<size_t> scored;
  for (const size_t category : evaluation.confusion.categories) {
    if (evaluation.boxes.ranked[category].objects > 0) scored.push_back(category);
  }
  LineChart chart{"Precision against recall at IoU 0.50, with each category's mAP50",
                  "recall: the share of objects that are found",
                  "precision: the share of detections that are right"};
  LineChart::Line mean{"all categories", fixed(evaluation.boxes.figures[1].value, 3)};
  mean.bold = true;
  chart.lines.reserve(scored.size() + 1);
  for (const size_t place : commonest_first(evaluation, scored)) {
    const CocoMetrics::Category& scores = evaluation.boxes.categories[scored[place]];
    const size_t steps = scores.precisions.size();
    LineChart::Line line{
        chart.lines.size() < kChartColors ? name_of(evaluation, scored[place]) : "",
        fixed(scores.map_50, 3)};
    line.points.resize(steps);
    mean.points.resize(steps);
    for (size_t i = 0; i < steps; ++i) {
      line.points[i] = {i / (steps - 1.0), scores.precisions[i]};
      mean.points[i] = {line.points[i][0],
                        mean.points[i][1] + scores.precisions[i] / scored.size()};
    }
    chart.lines.push_back(std::move(line));
  }
  if (scored.size() > 1) chart.lines.push_back(std::move(mean));
  return chart;
}

LineChart by_threshold(const Evaluation& evaluation) {
  const OperatingPoint& best = evaluation.best;
  LineChart chart{cat("What each threshold gives. The best F1 is at ", best.threshold), "threshold",
                  "mean over the categories, at IoU 0.50"};
  LineChart::Line precision{"precision", fixed(best.precision, 3)};
  LineChart::Line recall{"recall", fixed(best.recall, 3)};
  LineChart::Line f1{"F1", fixed(best.f1, 3)};
  f1.bold = true;
  std::vector<float> thresholds(kThresholdSteps + 1, best.threshold);
  for (int step = 0; step < kThresholdSteps; ++step) {
    thresholds[step] = std::lerp(evaluation.threshold, 1.0F, step / (kThresholdSteps - 1.0F));
  }
  std::ranges::sort(thresholds);
  for (LineChart::Line* line : {&precision, &recall, &f1}) line->points.reserve(thresholds.size());
  for (const float threshold : thresholds) {
    const OperatingPoint point = operating_point(evaluation.boxes.ranked, threshold);
    if (std::isnan(point.f1)) return chart;
    if (point.recall > 0) precision.points.push_back({threshold, point.precision});
    recall.points.push_back({threshold, point.recall});
    f1.points.push_back({threshold, point.f1});
  }
  chart.lines = {precision, recall, f1};
  chart.marks.push_back({best.threshold, best.f1});
  return chart;
}

/// The rarest categories share one row and one column, where there are too many to read.
CountChart confusion(const Evaluation& evaluation) {
  const ConfusionMatrix& matrix = evaluation.confusion;
  CountChart chart{cat("What is taken for what, at threshold ", evaluation.best.threshold),
                   "what the model found", "what the labels say"};
  std::vector<size_t> shown = commonest_first(evaluation, matrix.categories);
  shown.resize(std::min(shown.size(), kMostMatrixCategories));
  std::ranges::sort(shown);
  std::vector<size_t> places(matrix.counts.size(), shown.size());
  chart.rows.reserve(shown.size() + 2);
  for (const size_t index : shown) {
    places[index] = chart.rows.size();
    chart.rows.push_back(name_of(evaluation, matrix.categories[index]));
  }
  if (shown.size() < matrix.categories.size()) chart.rows.emplace_back("(others)");
  places.back() = chart.rows.size();
  chart.rows.emplace_back("(nothing)");
  chart.columns = chart.rows;
  chart.counts.assign(chart.rows.size(), std::vector<int64_t>(chart.rows.size()));
  for (size_t truth = 0; truth < places.size(); ++truth) {
    for (size_t found = 0; found < places.size(); ++found) {
      chart.counts[places[truth]][places[found]] += matrix.counts[truth][found];
    }
  }
  return chart;
}

}  // namespace

void prepare_plots(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "--plots: cannot make the folder ", quote(folder.native()), ": ",
          error.message());
  for (const char* file : kFiles) check_may_write_output(folder / file);
}

void write_plots(const Evaluation& evaluation, const fs::path& folder) {
  const std::array pictures = {draw_chart(precision_recall(evaluation)),
                               draw_chart(by_threshold(evaluation)),
                               draw_chart(confusion(evaluation))};
  for (size_t i = 0; i < kFiles.size(); ++i) {
    write_output(folder / kFiles[i], [&](std::FILE* file) { write_png(pictures[i], file); });
  }
  log_info(cat("wrote ", join(kFiles), " in ", quote(folder.native())));
}

}  // namespace boxcar
