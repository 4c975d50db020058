#include "server/cli/eval_report.h"

#include <algorithm>
#include <cmath>

#include "server/base/table.h"

namespace boxcar {
namespace {

/// A matrix of more would not fit a terminal.
constexpr size_t kMostColumns = 8;
constexpr size_t kMostMistakes = 10;

std::string shown(double value) { return std::isnan(value) ? "-" : fixed(value, 3); }

std::string figures_of(const CocoMetrics& metrics) {
  Table figures("lr");
  for (const auto& figure : metrics.figures) figures.add({figure.description, shown(figure.value)});
  return figures.to_string();
}

std::string categories_of(const Evaluation& evaluation) {
  const auto& [masks, keypoints] = std::tie(evaluation.masks, evaluation.keypoints);
  std::vector<std::string> head = {"category", "mAP"};
  if (masks) head.emplace_back("masks");
  if (keypoints) head.emplace_back("keypoints");
  head.insert(head.end(), {"mAP50", "objects", "precision", "recall", "F1"});
  Table table("l" + std::string(head.size() - 1, 'r'));
  table.add(head);
  for (size_t i = 0; i < evaluation.dataset.categories.size(); ++i) {
    const CocoMetrics::Category& scores = evaluation.boxes.categories[i];
    const OperatingPoint point = operating_point(evaluation.ranked(i), evaluation.best.threshold);
    std::vector row = {printable(evaluation.dataset.categories[i].name),
                       shown(evaluation.boxes.by_category[i])};
    if (masks) row.push_back(shown(masks->by_category[i]));
    if (keypoints) row.push_back(shown(keypoints->by_category[i]));
    row.insert(row.end(), {shown(scores.map_50), cat(evaluation.boxes.ranked[i].objects),
                           shown(point.precision), shown(point.recall), shown(point.f1)});
    table.add(std::move(row));
  }
  return table.to_string();
}

std::string matrix_of(const ConfusionMatrix& matrix, const std::vector<std::string>& names) {
  std::vector<std::string> head = {"object \\ found as"};
  head.insert(head.end(), names.begin(), names.end());
  Table table("l" + std::string(names.size(), 'r'));
  table.add(std::move(head));
  for (size_t truth = 0; truth < names.size(); ++truth) {
    std::vector<std::string> row(names.size() + 1, names[truth]);
    for (size_t found = 0; found < names.size(); ++found) {
      row[found + 1] = cat(matrix.counts[truth][found]);
    }
    if (truth + 1 == names.size()) row.back() = "-";
    table.add(std::move(row));
  }
  return table.to_string();
}

std::string mistakes_of(const ConfusionMatrix& matrix, const std::vector<std::string>& names) {
  std::vector<std::array<size_t, 2>> cells;
  for (size_t truth = 0; truth < names.size(); ++truth) {
    for (size_t found = 0; found < names.size(); ++found) {
      if (truth != found && matrix.counts[truth][found] > 0) cells.push_back({truth, found});
    }
  }
  std::ranges::stable_sort(cells, std::greater(),
                           [&](const auto& cell) { return matrix.counts[cell[0]][cell[1]]; });
  cells.resize(std::min(cells.size(), kMostMistakes));
  if (cells.empty()) return "no mistakes\n";
  Table table("llr");
  table.add({"object", "mistaken for", "times"});
  for (const auto& [truth, found] : cells) {
    table.add({names[truth], names[found], cat(matrix.counts[truth][found])});
  }
  return table.to_string();
}

std::string confusion_of(const Evaluation& evaluation) {
  const ConfusionMatrix& matrix = evaluation.confusion;
  std::vector<std::string> names(matrix.counts.size(), "(nothing)");
  for (size_t i = 0; i < matrix.categories.size(); ++i) {
    names[i] = printable(evaluation.dataset.categories[matrix.categories[i]].name);
  }
  return names.size() <= kMostColumns ? matrix_of(matrix, names) : mistakes_of(matrix, names);
}

}  // namespace

std::string to_text(const Evaluation& evaluation) {
  const OperatingPoint& best = evaluation.best;
  return cat(categories_of(evaluation), "\n", confusion_of(evaluation),
             "\nThose counts, precisions and recalls are at --threshold ", best.threshold,
             ", which has the best F1.\nThere, over all categories: precision ",
             shown(best.precision), ", recall ", shown(best.recall), ", F1 ", shown(best.f1),
             "\n\n", evaluation.model, ": images ", evaluation.dataset.photos.size(),
             ", threshold ", evaluation.threshold, "\n", figures_of(evaluation.boxes),
             evaluation.masks ? "\nmasks\n" + figures_of(*evaluation.masks) : "",
             evaluation.keypoints ? "\nkeypoints\n" + figures_of(*evaluation.keypoints) : "");
}

}  // namespace boxcar
