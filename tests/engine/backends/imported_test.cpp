// The fast kernels and layouts that only imported graphs use. ONNX's node tests check their
// meaning.

#include "tests/engine/backends/against_reference.h"

namespace boxcar {
namespace {

using Imported = AgainstReference;

TEST_F(Imported, ProductsBroadcastTheirLeadingAxes) {
  const std::vector<std::pair<Shape, Shape>> cases = {
      {{7, 19}, {19, 70}}, {{2, 3, 55, 8}, {3, 8, 33}}, {{5}, {2, 5, 3}}, {{2, 1, 4, 5}, {5}},
      {{3, 0}, {0, 2}},    {{1, 9, 6}, {4, 6, 1}}};
  for (const auto& [a, b] : cases) check(MatMul{}, {random.uniform(a), random.uniform(b)});
}

TEST_F(Imported, AttentionWithEachKindOfMask) {
  for (const int64_t length : {1, 19, 131}) {
    std::vector<Tensor> inputs = {random.uniform({2, 3, 13, 20}, -2, 2),
                                  random.uniform({2, 3, 20, length}, -2, 2),
                                  random.uniform({1, 3, length, 9})};
    check(ScaledAttention{}, inputs);
    inputs.push_back(random.uniform({2, 1, 1, length}, -3, 0));
    check(ScaledAttention{0.3F}, inputs);
    // Some of the queries see no key at all.
    inputs[3] = random.sparse({13, length}, 0.2F);
    inputs[3] = evaluate(*make_reference_backend(), Cast{DType::kBool}, {inputs[3]})[0];
    check(ScaledAttention{}, inputs);
  }
}

TEST_F(Imported, SoftmaxAlongEachAxis) {
  for (int64_t axis = 0; axis < 4; ++axis) {
    check(Softmax{axis}, {random.uniform({2, 16, 3, 187}, -8, 8)}, 1e-6F);
  }
}

TEST_F(Imported, EveryConvolutionCanEndWithASmoothActivation) {
  for (const Activation activation : {Activation::kSigmoid, Activation::kSilu}) {
    for (const Shape& filter :
         {Shape{19, 64, 1, 1}, {64, 64, 3, 3}, {7, 64, 3, 3}, {64, 1, 3, 3}, {32, 16, 3, 3}}) {
      const Conv op{
          {1, static_cast<int>(filter[2] / 2)}, static_cast<int>(64 / filter[1]), activation};
      for (const float density : {1.0F, 0.1F}) {
        check(op,
              {random.sparse({2, 64, 13, 11}, density), random.weight(filter, 3),
               random.uniform({filter[0]})},
              2e-4F);
      }
    }
  }
}

TEST_F(Imported, MapsMoveWithoutChangeOnSeveralThreads) {
  const Tensor x = random.uniform({2, 37, 41, 29});
  const Tensor none = Tensor::list({});
  check(Transpose{{0, 2, 3, 1}}, {x}, 0);
  check(Transpose{{3, 1, 0, 2}}, {x}, 0);
  check(Reshape{}, {x, Tensor::list({2, 37, -1})}, 0);
  check(Slice{},
        {x, Tensor::list({-2, 3}), Tensor::list({0, 99}), Tensor::list({1, 3}),
         Tensor::list({-3, 2})},
        0);
  check(Gather{2}, {x, Tensor::list({40, -1, 0})}, 0);
  check(Tile{}, {x, Tensor::list({1, 2, 1, 2})}, 0);
  check(Pad{Pad::Mode::kReflect}, {x, Tensor::list({0, 1, 3, -2, 0, 0, 2, 5}), none, none}, 0);
  for (int64_t axis = 0; axis < 4; ++axis) {
    check(Concat{axis}, {x, x}, 0);
    check(Split{axis, 2}, {x, none}, 0);
    check(Reduce{}, {x, Tensor::list({axis})});
  }
  check(Interpolate{Interpolate::Mode::kLinear}, {x, none, Tensor::list({2, 37, 17, 60})});
  check(GridSample{}, {x, random.uniform({2, 30, 9, 2}, -1.2F, 1.2F)});
}

TEST_F(Imported, ListedBoxesArePooledAndSuppressed) {
  check(IndexedRoiAlign{{{0.5F}, 3}},
        {random.uniform({2, 19, 9, 12}), random.boxes({5, 4}, 20), Tensor::list({1, 1, 0, 1, 0})});
  const std::vector<Tensor> kept =
      check(NonMaxSuppression{},
            {random.boxes({2, 300, 4}, 50), random.uniform({2, 3, 300}), Tensor::list({200}),
             floats({}, {0.4F}), floats({}, {0})},
            0);
  EXPECT_GT(integer_of(kept[1]), 100);
}

}  // namespace
}  // namespace boxcar
