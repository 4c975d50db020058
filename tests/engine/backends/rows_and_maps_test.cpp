#include "tests/engine/backends/against_reference.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

using RowsAndMaps = AgainstReference;

TEST_F(RowsAndMaps, Activations) {
  for (const Activation activation :
       {Activation::kRelu, Activation::kHardSigmoid, Activation::kHardSwish, Activation::kSigmoid,
        Activation::kSilu, Activation::kGelu}) {
    check(Activate{activation}, {random.uniform({2, 5, 3, 7}, -8, 8)});
    check(Activate{activation}, {random.uniform({40001}, -8, 8)});
  }
}

TEST_F(RowsAndMaps, GeluIsAccurateNearZeroAndInItsTails) {
  for (const float most : {1e-3F, 1.0F, 7.0F, 1e30F})
    check(Activate{Activation::kGelu}, {random.uniform({4001}, -most, most)}, 1e-6F);
}

TEST_F(RowsAndMaps, ANumberOrAShortRowIsRepeated) {
  const std::vector<std::pair<Shape, Shape>> cases = {
      {{2, 19, 31, 33}, {1}}, {{2, 19, 31, 33}, {19, 1, 1}}, {{2, 5, 61, 67}, {1, 5, 1, 1}},
      {{3, 1201, 15}, {15}},  {{3, 901, 7, 2}, {7, 2}},      {{}, {40001}}};
  for (const auto& [a, b] : cases) {
    check(Add{}, {random.uniform(a), random.uniform(b)}, 0);
    check(Mul{}, {random.uniform(a), random.uniform(b)}, 0);
  }
}

TEST_F(RowsAndMaps, DeformableAttentionReadsCentresEdgesAndNothingOutside) {
  Tensor levels = Tensor::list({2, 2});
  levels.type.shape = {1, 2};
  const float nan = std::nanf("");
  const std::vector inputs = {
      floats({1, 4, 1}, {4, 8, 16, 32}), levels,
      floats({1, 6, 1, 1, 2}, {0.75F, 0.25F, 0.5F, 0.5F, 0, 0, 0.2F, 2, nan, 0.75F, -1e20F, 0}),
      floats({1, 6, 1, 1}, {1, 2, 1, 1, 1, 1})};
  EXPECT_TRUE(are_close(check(DeformableAttention{{1}, false}, inputs)[0],
                        floats({1, 6, 1}, {8, 30, 1, 0, 0, 0})));
  EXPECT_TRUE(are_close(check(DeformableAttention{{1}, true}, inputs)[0],
                        floats({1, 6, 1}, {32, 64, 4, 16, 16, 4})));
}

TEST_F(RowsAndMaps, DeformableAttentionRefusesLevelsThatAreNotItsValues) {
  const auto with_level = [&](const Shape& sides) {
    Tensor levels = Tensor::list(sides);
    levels.type.shape = {1, 2};
    return [levels] {
      check(DeformableAttention{{1}},
            {Tensor::zeros({1, 6, 4}), levels, Tensor::zeros({1, 1, 2, 1, 2}),
             Tensor::zeros({1, 1, 2, 1})});
    };
  };
  EXPECT_THAT(with_level({2, 4}), FailsWith("the levels have 8 cells, and the values 6"));
  EXPECT_THAT(with_level({-2, -3}), FailsWith("a level cannot be -2 by -3"));
}

TEST_F(RowsAndMaps, SumsAndProductsBroadcast) {
  const std::vector<std::pair<Shape, Shape>> cases = {{{2, 19, 3, 5}, {2, 19, 3, 5}},
                                                      {{2, 72, 21, 23}, {2, 72, 1, 1}},
                                                      {{3, 7, 21}, {1, 7, 21}},
                                                      {{3, 7, 21}, {21}},
                                                      {{3, 7, 21}, {3, 1, 21}},
                                                      {{2, 5, 3, 5}, {5}},
                                                      {{4, 1}, {1, 6}},
                                                      {{2, 5, 3, 3}, {1, 5, 1, 1}},
                                                      {{5, 3}, {1}},
                                                      {{0, 3}, {3}}};
  for (const auto& [large, small] : cases) {
    check(Add{}, {random.uniform(large), random.uniform(small)});
    check(Mul{}, {random.uniform(small), random.uniform(large)});
  }
}

TEST_F(RowsAndMaps, Pooling) {
  for (const int64_t channels : {1, 19, 64, 200}) {
    const Tensor input =
        random.uniform({2, channels, random.between(1, 12), random.between(1, 12)}, -3, -1);
    check(MaxPool{3, {2, 1}}, {input}, 0);
    check(MaxPool{1, {2}}, {input}, 0);
    check(GlobalAveragePool{}, {input});
  }
}

TEST_F(RowsAndMaps, PlainKernelsTakeChannelsLastMaps) {
  const Tensor input = random.uniform({2, 8, 3, 5});
  check(Flatten{}, {input}, 0);
  check(Softmax{}, {input});
  check(ResizeNearest{}, {input, Tensor::zeros({1, 1, 7, 9})}, 0);
  check(ImageTokens{}, {input, Tensor::zeros({2, 3, 96, 160}), ints({2, 2}, {96, 160, 40, 100})},
        0);
}

TEST_F(RowsAndMaps, SoftmaxAndLayerNormAtEveryLengthOfTheLastVector) {
  for (int64_t length = 1; length <= 35; ++length) {
    check(Softmax{}, {random.uniform({3, length}, -8, 8)}, 1e-6F);
    check(Softmax{}, {random.uniform({2, length}, -1000, -700)}, 1e-6F);
    check(LayerNorm{}, {random.uniform({2, 3, length}, 1, 5), random.uniform({length}),
                        random.uniform({length})});
  }
}

TEST_F(RowsAndMaps, Attention) {
  for (const Shape& size :
       {Shape{1, 1, 2, 4}, Shape{7, 19, 8, 32}, Shape{55, 131, 2, 20}, Shape{6, 64, 1, 70}}) {
    const Attention op{static_cast<int>(size[2])};
    const int64_t channels = size[2] * size[3];
    const Tensor keys = random.uniform({3, size[1], channels}, -2, 2);
    const Tensor values = random.uniform(keys.shape());
    const auto all = static_cast<int32_t>(size[1]);
    check(op, {random.uniform({3, size[0], channels}, -2, 2), keys, values});
    check(op,
          {random.uniform({1, size[0], channels}), keys, values, ints({3}, {all / 2 + 1, 0, all})});
  }
}

}  // namespace
}  // namespace boxcar
