// The kernels that look at their input, and take the way with fewer multiply-adds.

#include "tests/engine/backends/against_reference.h"

namespace boxcar {
namespace {

class Shortcuts : public AgainstReference {
 protected:
  /// The multiply-adds that the kernel counted, which is none where it went the direct way.
  static int64_t counted(const Op& op, const std::vector<Tensor>& inputs) {
    std::atomic<int64_t> done = 0;
    evaluate(*make_cpu_backend(), op, inputs, 1, &done);
    return done;
  }

  static Tensor first(Tensor tensor, int64_t rows) {
    tensor.type.shape[0] = rows;
    return tensor;
  }

  std::vector<Tensor> layer(int64_t rows, int64_t depth, int64_t columns, float density) {
    return {random.sparse({rows, depth}, density), random.weight({columns, depth}),
            random.uniform({columns}), random.uniform({rows, columns})};
  }

  /// Regions on two coarse levels that are not consecutive, so that the largest have no level.
  std::vector<Tensor> crowd(const std::vector<int32_t>& counts, int64_t channels, int64_t filters) {
    const auto images = std::ssize(counts);
    return {random.boxes({images * 150, 4}, 100),
            random.weight({filters, channels, 3, 3}),
            random.uniform({filters}),
            ints({images}, counts),
            random.uniform({images, channels, 7, 6}),
            random.uniform({images, channels, 4, 3})};
  }

  const RoiLinear head{{{0.0625F, 0.015625F}, 3, 2, false, 16}, Activation::kRelu};
};

TEST_F(Shortcuts, ZerosAreSkippedAtEveryWidthAndAcrossBlocks) {
  for (const Shape& size : {Shape{1, 64, 128}, Shape{7, 128, 192}, Shape{49, 576, 320},
                            Shape{200, 64, 256}, Shape{5, 4608, 128}, Shape{401, 64, 128}}) {
    for (const float density : {0.02F, 0.3F}) {
      const std::vector<Tensor> inputs = layer(size[0], size[1], size[2], density);
      check(Linear{density < 0.1F ? Activation::kHardSwish : Activation::kNone}, inputs);
      const auto values = inputs[kInput].values<float>();
      EXPECT_EQ(counted(Linear{}, inputs),
                (std::ssize(values) - std::ranges::count(values, 0.0F)) * size[2]);
    }
  }
  check(Linear{}, layer(9, 64, 128, 0));
  EXPECT_EQ(counted(Linear{}, layer(9, 64, 128, 0.95F)), 0);
}

TEST_F(Shortcuts, ZerosAreSkippedInWindowsAndUnderAResizedResidual) {
  for (const Window& window : {Window{2, 1}, Window{1, 2, 2}}) {
    const Conv op{window, 1, Activation::kRelu, /*resizes_residual=*/true};
    const std::vector<Tensor> inputs = {random.sparse({2, 64, 7, 8}, 0.2F),
                                        random.weight({128, 64, 3, 3}), random.uniform({128}),
                                        random.uniform({2, 128, 2, 3})};
    check(op, inputs);
    EXPECT_GT(counted(op, inputs), 0);
  }
}

TEST_F(Shortcuts, SkippingZerosChangesNoBit) {
  const std::vector<Tensor> crowded = layer(300, 640, 128, 1);
  const Tensor few = random.sparse({10, 640}, 0.2F);
  std::ranges::copy(few.values<float>(), crowded[kInput].as<float>());
  const std::vector<Tensor> alone = {few, crowded[1], crowded[2], first(crowded[3], 10)};
  ASSERT_EQ(counted(Linear{}, crowded), 0);
  ASSERT_GT(counted(Linear{}, alone), 0);
  for (const InstructionSet set : supported_instruction_sets()) {
    const auto backend = make_cpu_backend(set);
    EXPECT_TRUE(are_close(first(evaluate(*backend, Linear{}, crowded, 2)[0], 10),
                          evaluate(*backend, Linear{}, alone, 64)[0], 0));
  }
}

TEST_F(Shortcuts, ANanIsNotSkipped) {
  const std::vector<Tensor> inputs = layer(2, 64, 128, 0.1F);
  inputs[kInput].as<float>()[70] = NAN;
  for (const InstructionSet set : supported_instruction_sets()) {
    const Tensor result = evaluate(*make_cpu_backend(set), Linear{}, inputs)[0];
    EXPECT_EQ(std::ranges::count_if(result.values<float>(), [](float x) { return std::isnan(x); }),
              128);
  }
}

TEST_F(Shortcuts, CrowdedRegionsAreMultipliedFirstAndScatteredOnesPooledFirst) {
  for (const Shape& size : {Shape{32, 150}, Shape{45, 7}}) {
    const int64_t each = 9 * size[0] * size[1];
    EXPECT_LT(counted(head, crowd({150}, size[0], size[1])), 150 * each);
    EXPECT_EQ(counted(head, crowd({14}, size[0], size[1])), 14 * each);
    check(head, crowd({150, 0, 14, 3, 101}, size[0], size[1]), 1e-5F, 268);
  }
  check(head, crowd({290, 1}, 32, 16), 1e-5F, 291);
}

TEST_F(Shortcuts, AnImagesWayDoesNotDependOnItsNeighbours) {
  const std::vector<Tensor> batch = crowd({150, 2}, 32, 70);
  const std::vector<Tensor> alone = {first(batch[0], 150), batch[1],           batch[2],
                                     first(batch[3], 1),   first(batch[4], 1), first(batch[5], 1)};
  EXPECT_TRUE(are_close(first(evaluate(*make_cpu_backend(), head, batch, 3)[0], 150),
                        evaluate(*make_cpu_backend(), head, alone)[0], 0));
}

}  // namespace
}  // namespace boxcar
