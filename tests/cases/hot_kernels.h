#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "engine/graph/op.h"
#include "tests/support/random.h"

// The layers where the stock models spend their time. The benchmark runs each at its real size,
// and the tests at a fraction of it.

namespace boxcar {

struct HotKernel {
  std::string name;
  Op op;
  /// With heights, widths and counts of rows divided by `shrink`.
  std::function<std::vector<Tensor>(Random&, int64_t shrink)> inputs;
};

namespace hot {

struct Layer {
  Shape input;
  int64_t filters;
  /// The share of inputs that are not zero, as measured in the trained models.
  float density = 1;
  bool residual = false;
};

inline HotKernel conv(std::string name, const Layer& layer, int kernel = 1, int stride = 1,
                      int groups = 1) {
  const Conv op{{stride, kernel / 2}, groups, Activation::kRelu};
  return {std::move(name), op, [=](Random& random, int64_t shrink) {
            const Shape input = {1, layer.input[0], layer.input[1] / shrink + 1,
                                 layer.input[2] / shrink};
            std::vector<Tensor> inputs = {
                random.sparse(input, layer.density),
                random.weight({layer.filters, input[1] / groups, kernel, kernel}),
                random.uniform({layer.filters})};
            if (layer.residual) {
              inputs.push_back(random.uniform({1, layer.filters, input[2], input[3]}));
            }
            return inputs;
          }};
}

inline HotKernel linear(std::string name, const Layer& layer) {
  return {std::move(name), Linear{}, [=](Random& random, int64_t shrink) {
            return std::vector{
                random.sparse({layer.input[0] / shrink / shrink, layer.input[1]}, layer.density),
                random.weight({layer.filters, layer.input[1]}), random.uniform({layer.filters})};
          }};
}

inline std::vector<Tensor> block2_inputs(Random& random, int64_t shrink) {
  return {random.uniform({1, 16, 400 / shrink, 544 / shrink}), random.weight({64, 16, 1, 1}),
          random.uniform({64}), random.weight({64, 1, 3, 3}), random.uniform({64})};
}

inline std::vector<Tensor> attention_inputs(Random& random, int64_t shrink) {
  const Shape tokens = {1, 950 / shrink, 256};
  return {random.uniform(tokens), random.uniform(tokens), random.uniform(tokens)};
}

/// Deformable DETR's encoder: each cell of four levels looks at places near its own.
inline std::vector<Tensor> deformable_inputs(Random& random, int64_t shrink) {
  Shape sides;
  std::vector<std::array<float, 2>> centres;
  for (const int64_t stride : {8, 16, 32, 64}) {
    const int64_t rows = 800 / shrink / stride + 1;
    const int64_t columns = 1200 / shrink / stride + 1;
    sides.insert(sides.end(), {rows, columns});
    const auto centre = [](int64_t cell, int64_t cells) {
      return (static_cast<float>(cell) + 0.5F) / static_cast<float>(cells);
    };
    for (int64_t cell = 0; cell < rows * columns; ++cell)
      centres.push_back({centre(cell % columns, columns), centre(cell / columns, rows)});
  }
  Tensor levels = Tensor::list(sides);
  levels.type.shape = {4, 2};
  const auto cells = std::ssize(centres);
  const Tensor places = random.uniform({1, cells, 8, 16, 2}, -0.04F, 0.04F);
  for (int64_t i = 0; i < places.type.elements(); ++i)
    places.as<float>()[i] += centres[i / 256][i % 2];
  return {random.uniform({1, cells, 256}), levels, places, random.uniform({1, cells, 8, 16})};
}

inline std::vector<Tensor> roi_align_inputs(Random& random, int64_t shrink) {
  const auto count = static_cast<int32_t>(1000 / shrink);
  return {random.boxes({count, 4}, 800.0F / static_cast<float>(shrink)), ints({1}, {count}),
          random.uniform({1, 256, 200 / shrink, 272 / shrink}),
          random.uniform({1, 256, 100 / shrink, 136 / shrink})};
}

/// MobileNet's: a thousand regions on one coarse map.
inline std::vector<Tensor> roi_linear_inputs(Random& random, int64_t shrink) {
  const auto count = static_cast<int32_t>(1000 / shrink);
  const int64_t filters = 1024 / shrink / shrink;
  return {random.boxes({count, 4}, 800.0F / static_cast<float>(shrink)),
          random.weight({filters, 256, 7, 7}), random.uniform({filters}), ints({1}, {count}),
          random.uniform({1, 256, 25 / shrink + 1, 34 / shrink})};
}

inline std::vector<Tensor> proposals_inputs(Random& random, int64_t shrink) {
  return {Tensor::zeros({1, 1, 800 / shrink, 1088 / shrink}), ints({1, 2}, {800, 1066}),
          random.uniform({1, 15, 200 / shrink, 272 / shrink})};
}

inline std::vector<Tensor> nms_inputs(Random& random, int64_t shrink) {
  const auto count = static_cast<int32_t>(1000 / shrink);
  return {random.boxes({count, 91, 4}, 800), random.uniform({count, 91}, 0, 1), ints({1}, {count}),
          floats({1, 1}, {0})};
}

}  // namespace hot

inline std::vector<HotKernel> hot_kernels() {
  using hot::conv;
  return {
      conv("resnet_stem", {{3, 799, 1088}, 64}, 7, 2),
      conv("layer1_reduce", {{256, 199, 272}, 64, 0.75F}),
      conv("layer1_3x3", {{64, 199, 272}, 64, 0.7F}, 3),
      conv("layer1_expand", {{64, 199, 272}, 256, 0.65F, true}),
      conv("layer2_strided", {{128, 199, 272}, 128, 0.32F}, 3, 2),
      conv("layer2_reduce", {{512, 99, 136}, 128, 0.5F}),
      conv("layer2_3x3", {{128, 99, 136}, 128, 0.5F}, 3),
      conv("layer2_expand", {{128, 99, 136}, 512, 0.5F, true}),
      conv("layer3_shortcut", {{512, 99, 136}, 1024, 0.4F}, 1, 2),
      conv("layer3_reduce", {{1024, 49, 68}, 256, 0.37F}),
      conv("layer3_3x3", {{256, 49, 68}, 256, 0.3F}, 3),
      conv("layer3_expand", {{256, 49, 68}, 1024, 0.37F, true}),
      conv("layer4_strided", {{512, 49, 68}, 512, 0.13F}, 3, 2),
      conv("layer4_reduce", {{2048, 24, 34}, 512, 0.23F}),
      conv("layer4_3x3", {{512, 24, 34}, 512, 0.17F}, 3),
      conv("layer4_expand", {{512, 24, 34}, 2048, 0.3F, true}),
      conv("fpn_lateral", {{256, 199, 272}, 256, 0.86F}),
      conv("fpn_3x3", {{256, 199, 272}, 256}, 3),
      conv("mobilenet_stem", {{3, 799, 1088}, 16}, 3, 2),
      {"mobilenet_block2", ExpandedDepthwise{Activation::kRelu, {{2, 1}, 64, Activation::kRelu}},
       hot::block2_inputs},
      conv("mobilenet_expand", {{112, 49, 68}, 672}),
      conv("mobilenet_depthwise3", {{672, 49, 68}, 672}, 3, 1, 672),
      conv("mobilenet_depthwise5", {{960, 24, 34}, 960}, 5, 1, 960),
      conv("mobilenet_project", {{72, 199, 272}, 24, 0.5F, true}),
      hot::linear("fc6", {{1000, 12544}, 1024}),
      hot::linear("detr_fc1", {{950, 256}, 2048}),
      hot::linear("detr_fc2", {{950, 2048}, 256, 0.03F}),
      {"attention", Attention{8}, hot::attention_inputs},
      {"deformable_encoder", DeformableAttention{{4, 4, 4, 4}}, hot::deformable_inputs},
      {"roi_align", RoiAlign{{0.25F, 0.125F}}, hot::roi_align_inputs},
      {"roi_linear_crowded", RoiLinear{{{0.03125F}}, Activation::kRelu}, hot::roi_linear_inputs},
      {"proposals", Proposals{{{{-23, -11, 23, 11}, {-16, -16, 16, 16}, {-11, -23, 11, 23}}}},
       hot::proposals_inputs},
      {"nms_at_threshold_0", BatchedNms{0.5F, 1000}, hot::nms_inputs},
  };
}

}  // namespace boxcar
