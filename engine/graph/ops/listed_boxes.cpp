#include "engine/graph/ops/listed_boxes.h"

#include "engine/base/error.h"

namespace boxcar {

void IndexedRoiAlign::check_boxes(Inputs inputs) const {
  for (const int64_t image : inputs[2].values<const int64_t>()) {
    require(image >= 0 && image < inputs[0].dim(0), "a box is on image ", image, " of ",
            inputs[0].dim(0));
  }
  for (const float corner : inputs[1].values<const float>()) {
    require(std::abs(corner * pool.scales[0]) < kMostCells, "a box has a corner at ", corner);
  }
}

Types IndexedRoiAlign::infer(const Types& inputs) const {
  expect_inputs(inputs, 3);
  expect("input", inputs[0], {kAny, kAny, kAny, kAny});
  require(inputs[0].elements() > 0, "its input is empty");
  expect("boxes", inputs[1], {kAny, 4});
  expect("images", inputs[2], {inputs[1].shape[0]}, DType::kI64);
  return {f32({inputs[1].shape[0], inputs[0].shape[1], pool.size, pool.size})};
}

Types NonMaxSuppression::infer(Inputs inputs) const {
  expect("scores", inputs[1].type, {kAny, kAny, kAny});
  const Shape& scores = inputs[1].shape();
  expect("boxes", inputs[0].type, {scores[0], scores[2], 4});
  const int64_t most = std::clamp<int64_t>(integer_of(inputs[2]), 0, scores[2]);
  return {{DType::kI64, {scores[0] * scores[1] * most, 3}}, {DType::kI64, {1}}};
}

}  // namespace boxcar
