#include "server/cli/quantize/agreement.h"

#include <cmath>
#include <numeric>
#include <random>

#include "engine/backends/cpu/threading/parallel_for.h"

namespace boxcar {
namespace {

constexpr int kDraws = 96;
/// How far a drawn label's edge is from the box's, as a share of that side. It gives a mean IoU of
/// about 0.85, as a good detector has with real labels.
constexpr double kEdgeDeviation = 0.05;
constexpr double kLeastObjects = 2;

double overlap(const std::array<float, 4>& a, const std::array<float, 4>& b) {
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

CocoDataset draw_labels(const Findings& view, size_t labels, int64_t seed) {
  Dice dice(seed);
  CocoDataset dataset{std::vector<CocoDataset::Category>(labels)};
  for (const std::vector<LabelledDetection>& found : view) {
    CocoDataset::Photo& photo = dataset.photos.emplace_back();
    for (const LabelledDetection& one : found) {
      if (dice.uniform() >= one.score) continue;
      std::array<double, 4> edges{};
      for (size_t i = 0; i < edges.size(); ++i) {
        edges[i] =
            one.box[i] + kEdgeDeviation * dice.bell() * (one.box[i % 2 + 2] - one.box[i % 2]);
      }
      const CocoBox box = {edges[0], edges[1], edges[2] - edges[0], edges[3] - edges[1]};
      photo.objects.push_back({static_cast<size_t>(one.label_id), box, box[2] * box[3]});
    }
  }
  return dataset;
}

}  // namespace

Agreement compare(const Findings& reference, const Findings& trial) {
  Agreement sums;
  double all = 0;
  for (size_t photo = 0; photo < trial.size(); ++photo) {
    std::vector<LabelledDetection> left = trial[photo];
    for (const LabelledDetection& own : reference[photo]) {
      const auto iou = [&](const LabelledDetection& other) {
        return other.label_id == own.label_id ? overlap(own.box, other.box) : 0;
      };
      const auto twin = std::ranges::max_element(left, {}, iou);
      all += own.score;
      if (twin == left.end() || iou(*twin) < 0.5) {
        sums.error += own.score * own.score;
        continue;
      }
      const double gap = std::abs(own.score - twin->score);
      sums.matched += own.score;
      sums.mean_iou += own.score * iou(*twin);
      sums.score_gap += own.score * gap;
      sums.error += gap * gap + own.score * std::pow(2 * (1 - iou(*twin)), 2);
      left.erase(twin);
    }
    for (const LabelledDetection& extra : left) sums.error += extra.score * extra.score;
  }
  return {sums.matched / all, sums.mean_iou / sums.matched, sums.score_gap / sums.matched,
          sums.error};
}

DropEstimate::DropEstimate(Findings reference, std::vector<Findings> views)
    : reference_(std::move(reference)), views_(std::move(views)) {
  for (const Findings& view : views_) {
    for (const std::vector<LabelledDetection>& found : view) {
      for (const LabelledDetection& one : found) {
        weights_.resize(std::max<size_t>(weights_.size(), one.label_id + 1));
        weights_[one.label_id] += std::clamp(one.score, 0.0F, 1.0F);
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

double DropEstimate::of(const Findings& trial) const {
  return 100 * (reference_map_ - mean_map(trial));
}

double DropEstimate::mean_map(const Findings& findings) const {
  std::vector<std::vector<CocoDetection>> detections(findings.size());
  for (size_t photo = 0; photo < findings.size(); ++photo) {
    for (const auto& [box, score, label_id, label] : findings[photo]) {
      if (static_cast<size_t>(label_id) >= weights_.size()) continue;  // No object is of that kind.
      detections[photo].push_back({static_cast<size_t>(label_id),
                                   {box[0], box[1], box[2] - box[0], box[3] - box[1]},
                                   score});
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
