#include "engine/graph/ops/detection.h"

#include "engine/base/error.h"
#include "engine/graph/ops/overlap_limits.h"

namespace boxcar {
namespace {

int64_t expect_counts(const TensorType& counts) {
  expect("counts", counts, {kAny}, DType::kI32);
  return counts.shape[0];
}

// torchvision's strides are these quotients, which on the coarsest level are not always the nominal
// power of two.
AnchorGrid spread_over(const std::vector<Box>& anchors, const Shape& images, const Shape& head) {
  const auto stride = [&](size_t axis) {
    return static_cast<int>(images[axis] / std::max<int64_t>(head[axis], 1));
  };
  return {anchors.data(), static_cast<int>(anchors.size()), static_cast<int>(head[3]), stride(2),
          stride(3)};
}

}  // namespace

void expect_thresholds(const TensorType& thresholds, int64_t images) {
  expect("thresholds", thresholds, {images, kAny});
  require(thresholds.shape[1] > 0, "it has no threshold");
}

Types detection_types(int64_t images, int64_t capacity) {
  require(capacity > 0, "it has no room for a detection");
  return {f32({images, capacity, 4}), f32({images, capacity}), i32({images, capacity}),
          i32({images}), i32({images, capacity})};
}

AnchorGrid Proposals::grid(size_t level, const Shape& images, const Shape& head) const {
  AnchorGrid placed = spread_over(anchors[level], images, head);
  if (!strides.empty()) placed.down = placed.across = strides[level];
  return placed;
}

Types Proposals::infer(const Types& inputs) const {
  expect_inputs(inputs, kFirstLevel + anchors.size());
  expect("images", inputs[0], {kAny, kAny, kAny, kAny});
  const int64_t images = inputs[0].shape[0];
  expect("sizes", inputs[1], {images, 2}, DType::kI32);
  for (size_t level = 0; level < anchors.size(); ++level) {
    expect("head", inputs[kFirstLevel + level],
           {images, 5 * std::ssize(anchors[level]), kAny, kAny});
  }
  require(strides.empty() || strides.size() == anchors.size(), "it needs a stride for each level");
  require(pre_nms_top_n > 0 && post_nms_top_n > 0, "it has no room for a proposal");
  return {f32({images * post_nms_top_n, 4}), i32({images}), i32({1})};
}

AnchorGrid BestAnchors::grid(size_t level, const Shape& images, const Shape& head) const {
  return spread_over(anchors[level], images, head);
}

Types BestAnchors::infer(const Types& inputs) const {
  require(!anchors.empty() && per_level > 0, "it has no room for a candidate");
  expect_inputs(inputs, logits_input(anchors.size()));
  expect("images", inputs[kImages], {kAny, kAny, kAny, kAny});
  const int64_t images = inputs[kImages].shape[0];
  expect("sizes", inputs[kSizes], {images, 2}, DType::kI32);
  expect_thresholds(inputs[kThresholds], images);
  for (size_t level = 0; level < anchors.size(); ++level) {
    expect("logits", inputs[logits_input(level)], {images, kAny, kAny, kAny});
    const Shape& logits = inputs[logits_input(level)].shape;
    const auto per_cell = std::ssize(anchors[level]);
    require(per_cell > 0 && logits[1] > 0 && logits[1] % per_cell == 0, logits[1],
            " logits are not those of ", per_cell, " anchors");
    expect("deltas", inputs[deltas_input(level)], {images, 4 * per_cell, logits[2], logits[3]});
  }
  const int64_t rows = std::ssize(anchors) * per_level;
  return {f32({images, rows, 4}), f32({images, rows, 1}), f32({images, rows, 1})};
}

RoiRule RoiAlign::rule() const {
  return {size,
          sampling_ratio,
          aligned,
          canonical_scale,
          canonical_level,
          level_epsilon,
          -std::log2(scales.front()),
          -std::log2(scales.back())};
}

Types RoiAlign::infer(const Types& inputs) const {
  require(!scales.empty() && scales.front() >= scales.back() && size > 0,
          "it needs levels, finest first, and a size");
  expect_inputs(inputs, kFirstLevel + scales.size());
  expect("boxes", inputs[0], {kAny, 4});
  const int64_t images = expect_counts(inputs[1]);
  int64_t channels = kAny;
  for (size_t input = kFirstLevel; input < inputs.size(); ++input) {
    expect("level", inputs[input], {images, channels, kAny, kAny});
    channels = inputs[input].shape[1];
  }
  return {f32({inputs[0].shape[0], channels, size, size})};
}

Types RoiLinear::infer(const Types& inputs) const {
  expect_inputs(inputs, kCounts + 1 + pool.scales.size());
  const TensorType pooled = pool.infer(pool_inputs(inputs))[0];
  expect("weight", inputs[kWeight], {kAny, kAny, pool.size, pool.size});
  return Conv{}.infer({pooled, inputs[kWeight], inputs[kBias]});
}

Types DecodeBoxes::infer(const Types& inputs) const {
  expect_inputs(inputs, 4);
  expect("boxes", inputs[0], {kAny, 4});
  expect("deltas", inputs[2], {inputs[0].shape[0], kAny});
  expect("sizes", inputs[3], {expect_counts(inputs[1]), 2}, DType::kI32);
  const Shape& deltas = inputs[2].shape;
  require(deltas[1] % 4 == 0, deltas[1], " deltas are not four for each class");
  return {f32({deltas[0], deltas[1] / 4, 4})};
}

Types BatchedNms::infer(const Types& inputs) const {
  expect_own_inputs(inputs, count_own_inputs(*this));
  expect("scores", inputs[1], {kAny, kAny});
  const Shape& scores = inputs[1].shape;
  expect("boxes", inputs[0], {scores[0], kAny, 4});
  if (!background_last || inputs[0].shape[1] != 1) {
    expect("boxes", inputs[0], {scores[0], scores[1] - (background_last ? 1 : 0), 4});
  }
  const int64_t images = expect_counts(inputs[2]);
  expect_thresholds(inputs[3], images);
  expect_overlaps(inputs, count_own_inputs(*this), images);
  return detection_types(images, capacity);
}

Types NmsAcrossClasses::infer(const Types& inputs) const {
  expect_inputs(inputs, kDetectionOutputs);
  expect("scores", inputs[1], {kAny, kAny});
  Types types = detection_types(inputs[1].shape[0], inputs[1].shape[1]);
  for (size_t i = 0; i < types.size(); ++i) {
    expect("input", inputs[i], types[i].shape, types[i].dtype);
  }
  return types;
}

}  // namespace boxcar
