#include "engine/quantize/agreement.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

constexpr int kDraws = 96;
/// How far a drawn label's edge is from the box's, as a share of that side. It gives a mean IoU of
/// about 0.85, as a good detector has with real labels.
constexpr double kEdgeDeviation = 0.05;
constexpr double kLeastObjects = 2;

double overlap(const Corners& a, const Corners& b) {
  const auto area = [](float width, float height) {
    return double{std::max(width, 0.0F)} * std::max(height, 0.0F);
  };
  const double both = area(std::min(a[2], b[2]) - std::max(a[0], b[0]),
                           std::min(a[3], b[3]) - std::max(a[1], b[1]));
  const double either = area(a[2] - a[0], a[3] - a[1]) + area(b[2] - b[0], b[3] - b[1]) - both;
  return either > 0 ? both / either : a == b ? 1 : 0;
}

/// The standard's distributions differ from one library to the next; its engine does not.
class Dice {
 public:
  explicit Dice(int64_t seed) : engine_(seed) {}
  double uniform() { return static_cast<double>(engine_()) * 0x1p-32; }
  /// Nearly normal, with a deviation of 1.
  double bell() { return 2 * (uniform() + uniform() + uniform()) - 3; }

 private:
  std::mt19937 engine_;
};

CocoDataset draw_labels(const DetectionsByPhoto& view, size_t labels, int64_t seed) {
  Dice dice(seed);
  CocoDataset dataset{std::vector<CocoDataset::Category>(labels)};
  for (const Detections& found : view) {
    CocoDataset::Photo& photo = dataset.photos.emplace_back();
    for (size_t row = 0; row < found.size(); ++row) {
      if (dice.uniform() >= found.scores[row]) continue;
      const Corners& corners = found.boxes[row];
      std::array<double, 4> edges{};
      for (size_t i = 0; i < edges.size(); ++i) {
        edges[i] =
            corners[i] + kEdgeDeviation * dice.bell() * (corners[i % 2 + 2] - corners[i % 2]);
      }
      const CocoBox box = {edges[0], edges[1], edges[2] - edges[0], edges[3] - edges[1]};
      photo.objects.push_back({static_cast<size_t>(found.label_ids[row]), box, box[2] * box[3]});
    }
  }
  return dataset;
}

}  // namespace

Agreement compare(const DetectionsByPhoto& reference, const DetectionsByPhoto& trial) {
  Agreement sums;
  double all = 0;
  for (size_t photo = 0; photo < trial.size(); ++photo) {
    const Detections& own = reference[photo];
    const Detections& other = trial[photo];
    std::vector<size_t> unpaired(other.size());
    std::iota(unpaired.begin(), unpaired.end(), 0);
    for (size_t row = 0; row < own.size(); ++row) {
      const auto iou = [&](size_t i) {
        return other.label_ids[i] == own.label_ids[row] ? overlap(own.boxes[row], other.boxes[i])
                                                        : 0;
      };
      const auto twin = std::ranges::max_element(unpaired, {}, iou);
      const float score = own.scores[row];
      all += score;
      if (twin == unpaired.end() || iou(*twin) < 0.5) {
        sums.error += score * score;
        continue;
      }
      const double gap = std::abs(score - other.scores[*twin]);
      sums.matched += score;
      sums.mean_iou += score * iou(*twin);
      sums.score_gap += score * gap;
      sums.error += gap * gap + score * std::pow(2 * (1 - iou(*twin)), 2);
      unpaired.erase(twin);
    }
    for (const size_t extra : unpaired) sums.error += other.scores[extra] * other.scores[extra];
  }
  return {sums.matched / all, sums.mean_iou / sums.matched, sums.score_gap / sums.matched,
          sums.error};
}

DropEstimate::DropEstimate(DetectionsByPhoto reference, std::vector<DetectionsByPhoto> views)
    : reference_(std::move(reference)), views_(std::move(views)) {
  for (const DetectionsByPhoto& view : views_) {
    for (const Detections& found : view) {
      for (size_t row = 0; row < found.size(); ++row) {
        weights_.resize(std::max<size_t>(weights_.size(), found.label_ids[row] + 1));
        weights_[found.label_ids[row]] += std::clamp(found.scores[row], 0.0F, 1.0F);
      }
    }
  }
  const double objects =
      std::reduce(weights_.begin(), weights_.end()) / static_cast<double>(views_.size());
  for (double& weight : weights_) weight = std::sqrt(weight);
  require(objects >= kLeastObjects, "the model finds next to nothing in the ", reference_.size(),
          " photos that were held out, so its accuracy cannot be guarded; use photos of what it "
          "detects, and check its settings with `boxcar detect`");
  reference_map_ = mean_map(reference_);
}

double DropEstimate::of(const DetectionsByPhoto& trial) const {
  return 100 * (reference_map_ - mean_map(trial));
}

double DropEstimate::mean_map(const DetectionsByPhoto& findings) const {
  std::vector<std::vector<CocoDetection>> detections(findings.size());
  for (size_t photo = 0; photo < findings.size(); ++photo) {
    const Detections& found = findings[photo];
    for (size_t row = 0; row < found.size(); ++row) {
      const auto label = static_cast<size_t>(found.label_ids[row]);
      if (label >= weights_.size()) continue;  // No object is of that kind.
      detections[photo].push_back({label, to_coco_box(found.boxes[row]), found.scores[row]});
    }
  }
  std::vector<double> maps(kDraws);
  parallel_for(kDraws, [&](int64_t draw, int) {
    const CocoDataset labels = draw_labels(views_[draw % views_.size()], weights_.size(), draw);
    const std::vector<double> by_label = evaluate_coco(labels, detections).by_category;
    double weight = 0;
    for (size_t label = 0; label < by_label.size(); ++label) {
      if (std::isnan(by_label[label])) continue;
      maps[draw] += weights_[label] * by_label[label];
      weight += weights_[label];
    }
    maps[draw] /= weight;
  });
  std::erase_if(maps, [](double map) { return std::isnan(map); });  // A draw without objects.
  return std::reduce(maps.begin(), maps.end()) / static_cast<double>(maps.size());
}

}  // namespace boxcar
