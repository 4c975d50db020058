#include "engine/graph/ops/select_boxes.h"

#include "engine/base/error.h"
#include "engine/graph/ops/overlap_limits.h"

namespace boxcar {

Types SelectBoxes::infer(const Types& inputs) const {
  const size_t own = count_own_inputs(*this);
  const bool has_extra = own > kExtra;
  expect_own_inputs(inputs, own);
  expect_thresholds(inputs[kThresholds], kAny);
  const int64_t images = inputs[kThresholds].shape[0];
  expect_overlaps(inputs, own, images);
  expect("sizes", inputs[kSizes], {images, 2}, DType::kI32);
  expect("scores", inputs[kScores], {images, kAny, kAny});
  const Shape& scores = inputs[kScores].shape;
  const int64_t count = scores[transposed ? 2 : 1];
  require(classes > 0 && classes <= scores[transposed ? 1 : 2], "scores of ", to_string(scores),
          " are not those of ", classes, " classes");
  const auto table = [&](int64_t lists, int64_t rows, int64_t columns) {
    return transposed ? Shape{lists, columns, rows} : Shape{lists, rows, columns};
  };
  const bool shared = inputs[kBoxes].shape == table(1, 1, 4);
  expect("boxes", inputs[kBoxes], shared ? table(1, 1, 4) : table(images, count, 4));
  if (has_extra)
    expect(scoring == Scoring::kLabelled ? "labels" : "objectness", inputs[kExtra],
           table(images, count, 1));
  return detection_types(images, std::clamp<int64_t>(candidates(scores), 1, capacity));
}

}  // namespace boxcar
