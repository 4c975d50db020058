#include <limits>

#include "engine/backends/greedy_nms.h"
#include "engine/backends/host/scored_boxes.h"
#include "engine/backends/reference/kernels.h"
#include "engine/graph/ops/overlap_limits.h"

namespace boxcar::reference {
namespace {

Candidates suppress(Candidates candidates, float threshold, size_t most, Within within) {
  sort_by_score(candidates);
  return greedy_nms(candidates, threshold, most, within);
}

/// A level's best boxes, scored by their logits.
Candidates best_of_level(const Proposals& op, const Operands& io, int64_t n, size_t level) {
  const TensorView& head = io.inputs[Proposals::kFirstLevel + level];
  const Maps maps(head);
  const Extent size = size_of_image(io.inputs[1], n);
  const auto per_cell = std::ssize(op.anchors[level]);
  const AnchorGrid anchors = op.grid(level, io.inputs[0].shape(), head.shape());
  Candidates all;
  for (int index = 0; index < head.dim(2) * head.dim(3) * per_cell; ++index) {
    const int64_t cell = index / per_cell;
    const auto at = [&](int64_t c) { return maps(n, c, cell / head.dim(3), cell % head.dim(3)); };
    const float logit = at(index % per_cell);
    if (!(logit > -std::numeric_limits<float>::infinity())) continue;
    const int64_t d = per_cell + 4 * (index % per_cell);
    const Box box = op.coder.decode(anchors[index], {at(d), at(d + 1), at(d + 2), at(d + 3)},
                                    size.height, size.width);
    all.push_back({box, logit, static_cast<int32_t>(level)});
  }
  sort_by_score(all);
  all.resize(std::min<size_t>(all.size(), op.pre_nms_top_n));
  return all;
}

/// Likewise, of those that pass their thresholds.
Candidates best_of_level(const BestAnchors& op, const Operands& io, int64_t n, size_t level) {
  const TensorView& head = io.inputs[BestAnchors::logits_input(level)];
  const Maps logits(head);
  const Maps deltas(io.inputs[BestAnchors::deltas_input(level)]);
  const TensorView& given = io.inputs[BestAnchors::kThresholds];
  const Thresholds thresholds{given.as<float>(), given.dim(1)};
  const Extent size = size_of_image(io.inputs[BestAnchors::kSizes], n);
  const AnchorGrid anchors = op.grid(level, io.inputs[BestAnchors::kImages].shape(), head.shape());
  const int64_t classes = head.dim(1) / anchors.per_cell;
  Candidates all;
  for (int index = 0; index < head.dim(2) * head.dim(3) * anchors.per_cell; ++index) {
    const int64_t a = index % anchors.per_cell;
    const int64_t y = index / anchors.per_cell / head.dim(3);
    const int64_t x = index / anchors.per_cell % head.dim(3);
    const auto delta = [&](int64_t i) { return deltas(n, 4 * a + i, y, x); };
    const Box box = op.coder.decode(anchors[index], {delta(0), delta(1), delta(2), delta(3)},
                                    size.height, size.width);
    for (int32_t label = 0; label < classes; ++label) {
      const float logit = logits(n, a * classes + label, y, x);
      if (logit > -std::numeric_limits<float>::infinity() &&
          activate(Activation::kSigmoid, logit) > thresholds(n, label)) {
        all.push_back({box, logit, label});
      }
    }
  }
  sort_by_score(all);
  all.resize(std::min<size_t>(all.size(), op.per_level));
  return all;
}

double sample(const Maps& maps, const Shape& shape, int64_t n, int64_t c, double y, double x) {
  const auto height = static_cast<double>(shape[2]);
  const auto width = static_cast<double>(shape[3]);
  if (y < -1 || y > height || x < -1 || x > width) return 0;
  y = std::clamp(y, 0.0, height - 1);
  x = std::clamp(x, 0.0, width - 1);
  const auto top = static_cast<int64_t>(y);
  const auto left = static_cast<int64_t>(x);
  const auto along = [&](int64_t row) {
    return std::lerp(double{maps(n, c, row, left)},
                     double{maps(n, c, row, std::min(left + 1, shape[3] - 1))}, x - std::floor(x));
  };
  return std::lerp(along(top), along(std::min(top + 1, shape[2] - 1)), y - std::floor(y));
}

}  // namespace

void run(const Proposals& op, const Operands& io) {
  std::vector<Candidates> images;
  for (int64_t n = 0; n < io.inputs[0].dim(0); ++n) {
    Candidates candidates;
    for (size_t level = 0; level < op.anchors.size(); ++level) {
      for (Candidate candidate : best_of_level(op, io, n, level)) {
        candidate.score = activate(op.objectness, candidate.score);
        if (candidate.box.at_least(op.smallest_side) && candidate.score >= op.score_threshold) {
          candidates.push_back(candidate);
        }
      }
    }
    images.push_back(suppress(candidates, op.nms_threshold, op.post_nms_top_n, Within::kGroup));
  }
  write_regions(images, io);
}

void run(const BestAnchors& op, const Operands& io) {
  for (int64_t n = 0; n < io.outputs[0].dim(0); ++n) {
    for (size_t level = 0; level < op.anchors.size(); ++level) {
      Candidates best = best_of_level(op, io, n, level);
      for (Candidate& one : best) one.score = activate(Activation::kSigmoid, one.score);
      write_level(op, n, level, best, io);
    }
  }
}

void run(const RoiAlign& op, const Operands& io) {
  const std::vector<int64_t> starts = region_starts(io.inputs[1]);
  const std::vector<Maps> levels(io.inputs.begin() + RoiAlign::kFirstLevel, io.inputs.end());
  fill_maps(io.outputs[0], [&](int64_t row, int64_t c, int64_t y, int64_t x) {
    const Box& box = io.inputs[0].as<Box>()[row];
    const size_t level = op.level_of(box);
    if (row >= starts.back() || level >= levels.size()) return 0.0;
    const RoiAlign::Bins down = op.bins(box.y1, box.y2, level);
    const RoiAlign::Bins across = op.bins(box.x1, box.x2, level);
    double sum = 0;
    for (int i = 0; i < down.samples; ++i) {
      for (int j = 0; j < across.samples; ++j) {
        sum += sample(levels[level], io.inputs[RoiAlign::kFirstLevel + level].shape(),
                      image_of(starts, row), c, down.position(static_cast<int>(y), i),
                      across.position(static_cast<int>(x), j));
      }
    }
    return sum / std::max(down.samples * across.samples, 1);
  });
}

void run(const RoiLinear& op, const Operands& io) {
  Shape shape = io.inputs[kWeight].shape();
  shape[0] = io.outputs[0].dim(0);
  const Tensor pooled(f32(shape));
  run(op.pool, {RoiLinear::pool_inputs(io.inputs), {pooled}});
  run(Conv{.activation = op.activation},
      {{pooled, io.inputs[kWeight], io.inputs[kBias]}, io.outputs});
}

void run(const DecodeBoxes& op, const Operands& io) {
  const std::vector<int64_t> starts = region_starts(io.inputs[1]);
  const int64_t classes = io.outputs[0].dim(1);
  for (int64_t i = 0; i < io.outputs[0].dim(0) * classes; ++i) {
    const int64_t row = i / classes;
    Box box;
    if (row < starts.back()) {
      const Extent size = size_of_image(io.inputs[3], image_of(starts, row));
      const float* d = io.inputs[2].as<float>() + 4 * i;
      box = op.coder.decode(io.inputs[0].as<Box>()[row], {d[0], d[1], d[2], d[3]}, size.height,
                            size.width);
    }
    io.outputs[0].as<Box>()[i] = box;
  }
}

void run(const BatchedNms& op, const Operands& io) {
  const std::vector<int64_t> starts = region_starts(io.inputs[2]);
  for (int64_t n = 0; n < io.inputs[2].dim(0); ++n) {
    const Candidates candidates = class_candidates(op, io, n, starts[n], starts[n + 1]);
    const Candidates kept =
        suppress(candidates, OverlapLimits::of(op, io.inputs)(n), op.capacity, Within::kGroup);
    write_detections(n, without_empty(kept), io);
  }
}

void run(const NmsAcrossClasses& op, const Operands& io) {
  for (int64_t n = 0; n < io.inputs[0].dim(0); ++n) {
    const Candidates found = read_detections(n, io);
    write_detections(n, suppress(found, op.nms_threshold, found.size(), Within::kAll), io);
  }
}

void run(const SelectBoxes& op, const Operands& io) {
  const host::ScoredBoxes scored(op, io.inputs);
  for (int n = 0; n < io.outputs[0].dim(0); ++n) {
    Candidates found;
    for (int i = 0; i < op.candidates(io.inputs[SelectBoxes::kScores].shape()); ++i) {
      if (const auto [box, score, label, row] = scored(n, i); label >= 0)
        found.push_back({box, score, label, row});
    }
    sort_by_score(found);
    if (op.nms_threshold)
      found = greedy_nms(found, OverlapLimits::of(op, io.inputs)(n), op.capacity, Within::kGroup);
    write_detections(n, found, io);
  }
}

}  // namespace boxcar::reference
