// Transposed convolutions, and the two ends of the mask and keypoint heads.

#include "engine/base/arithmetic.h"
#include "tests/cases/cases.h"

namespace boxcar {
namespace {

struct Upsampling {
  Shape input;
  Shape weight;
  ConvTranspose op;
};

void add_transposed_convolutions(Cases& cases, Random& random) {
  const std::vector<Upsampling> all = {
      {{3, 32, 7, 11}, {32, 72, 2, 2}, {2}},  // A mask head's, in several pieces.
      {{1, 13, 1, 1}, {13, 5, 2, 2}, {2}},
      {{2, 24, 5, 6}, {24, 17, 4, 4}, {2, 1}},  // A keypoint head's.
      {{1, 16, 4, 3}, {16, 8, 3, 3}, {2, 1, 1}},
      {{2, 19, 3, 5}, {19, 7, 3, 3}, {2}},  // The last cells are cut off.
      {{1, 16, 5, 4}, {16, 24, 3, 3}, {1, 1}},
      {{1, 16, 3, 4}, {16, 8, 2, 1}, {3, 0, 2}},  // No tap reaches some pixels.
      {{1, 8, 6, 5}, {8, 3, 5, 2}, {2, 3}},       // The padding passes the window.
      {{1, 531, 2, 2}, {531, 9, 3, 3}, {2, 1}},   // Two blocks deep.
      {{2, 12, 4, 5}, {12, 8, 4, 4}, {2, 1, 0, 3}},
      {{1, 6, 3, 3}, {6, 5, 2, 2}, {2, 0, 0, 2}},
      {{2, 21, 5, 3}, {21, 1, 4, 4}, {2, 1, 0, 21}},  // Depthwise.
  };
  for (auto [input, weight, op] : all) {
    const int64_t taps = ceil_div(weight[2], op.stride) * ceil_div(weight[3], op.stride);
    const int64_t terms = taps * weight[0] / op.groups;
    const float limit = std::sqrt(3 / static_cast<float>(terms));
    const std::vector inputs = {random.uniform(input), random.uniform(weight, -limit, limit),
                                random.uniform({weight[1] * op.groups})};
    for (const Activation activation : {Activation::kNone, Activation::kRelu, Activation::kSilu}) {
      op.activation = activation;
      cases.push_back({op, inputs, 2e-5F});
    }
  }
}

/// Of three images with room for four detections.
std::vector<Tensor> some_counts() {
  return {ints({3}, {3, 0, 4}), ints({3}, {4, 4, 4}), ints({3}, {0, 0, 0})};
}

void add_masks(Cases& cases, Random& random) {
  for (const Tensor& counts : some_counts()) {
    cases.push_back({DetectedRegions{}, {random.boxes({3, 4, 4}, 100), counts}, 0});
    for (const auto& [classes, channels] : {std::pair(5, 83), {1, 64}, {3, 7}}) {
      cases.push_back(
          {ClassMasks{},
           {random.uniform({12, channels, 3, 5}), random.weight({classes, channels}, 3),
            random.uniform({classes}),
            random.whole({3, 4}, 0, classes > 1 ? classes - 1 : 9, DType::kI32), counts}});
    }
  }
}

void add_keypoints(Cases& cases, Random& random) {
  for (const bool gives_probability : {false, true}) {
    const HeatmapKeypoints op{gives_probability};
    for (const Tensor& counts : some_counts()) {
      cases.push_back(
          {op, {random.uniform({12, 3, 7, 5}, -6, 6), random.boxes({3, 4, 4}, 200), counts}});
    }
    // Boxes without area, of one pixel for each cell, and of many. Whole numbers make plateaus.
    const Tensor boxes =
        floats({1, 4, 4}, {5, 5, 5, 5, 2, 3, 14, 15, 0, 8, 304, 8.5F, 1, 2, 201, 130});
    cases.push_back({op, {random.whole({4, 2, 6, 6}, -1, 1, DType::kF32), boxes, ints({1}, {4})}});
    cases.push_back({op, {Tensor::zeros({4, 1, 1, 1}), boxes, ints({1}, {4})}});
  }
}

}  // namespace

Cases region_detail_cases() {
  Cases cases;
  Random random;
  for (const auto add : {add_transposed_convolutions, add_masks, add_keypoints}) add(cases, random);
  return cases;
}

}  // namespace boxcar
