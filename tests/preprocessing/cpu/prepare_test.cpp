// Tensors are compared with the frameworks' in test_tensors.py. These run under the sanitizers too.
#include "preprocessing/cpu/prepare.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "preprocessing/recipe/filter.h"
#include "preprocessing/recipe/recipe_maker.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

/// One value of a resize, in plain loops.
template <class Weight>
double filtered(const Image& image, const Filter<Weight>& across, const Filter<Weight>& down, int y,
                int x, int c) {
  const auto finish = [](double sum, int shift) {
    return shift == 0 ? sum : std::clamp(std::floor(std::ldexp(sum, -shift) + 0.5), 0.0, 255.0);
  };
  double total = 0;
  for (int v = 0; v < down.taps; ++v) {
    double sum = 0;
    for (int h = 0; h < across.taps; ++h) {
      const double value = image.row(down.first[y] + v)[3 * (across.first[x] + h) + c];
      sum += value * across.weights[x * across.stride + h];
    }
    total += finish(sum, across.shift) * down.weights[y * down.stride + v];
  }
  return finish(total, down.shift);
}

template <class Weight>
void expect_plain_loops_result(Filter<Weight> (*make)(Resize, int, int), DType dtype, double error,
                               ByteArithmetic arithmetic = ByteArithmetic::kTorch) {
  std::mt19937 random(2);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const ThreadScope threads(2);
  for (int round = 0; round < 60; ++round) {
    const Image image({1 + below(80), 1 + below(80)});
    std::generate_n(image.data(), Image::bytes_for(image.size()), [&] { return below(256); });
    const Size size{1 + below(80), round % 4 == 0 ? 64 : 1 + below(80)};
    const Resize resize{static_cast<Interpolation>(round % 5), round % 5 == 4 || round % 2 == 0,
                        arithmetic};
    // The resized image, mirrored out by a pixel so that it passes through a buffer.
    const Size framed{size.height + 2, size.width + 2};
    const Recipe recipe{image.size(),
                        {{resize, size, dtype},
                         {Cutout{-1, -1, PaddingMode::kSymmetric}, framed, dtype},
                         {Convert{}, framed, DType::kF32}},
                        framed,
                        {framed.height + 1, framed.width + 3}};
    const Tensor batch({DType::kF32,
                        {1, 3, recipe.padded.height, recipe.padded.width},
                        round % 3 == 0 ? Layout::kPlain : Layout::kChannelsLast});
    std::fill_n(batch.as<float>(), batch.type.elements(), NAN);
    prepare_image(recipe, image, batch, 0);

    const auto across = make(resize, image.size().width, size.width);
    const auto down = make(resize, image.size().height, size.height);
    const Shape strides = batch.type.strides();
    for (int y = 0; y < recipe.padded.height; ++y) {
      for (int i = 0; i < 3 * recipe.padded.width; ++i) {
        const int x = i / 3;
        const double expected =
            y >= framed.height || x >= framed.width
                ? 0
                : filtered(image, across, down, std::clamp(y - 1, 0, size.height - 1),
                           std::clamp(x - 1, 0, size.width - 1), i % 3);
        ASSERT_NEAR(batch.as<float>()[i % 3 * strides[1] + y * strides[2] + x * strides[3]],
                    expected, error)
            << "round " << round << " at " << x << ", " << y;
      }
    }
  }
}

TEST(PrepareImage, MatchesPlainLoopsAtEveryVectorWidth) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    expect_plain_loops_result(fixed_point_filter, DType::kU8, 0);
    expect_plain_loops_result(pillow_filter, DType::kU8, 0, ByteArithmetic::kPillow);
    expect_plain_loops_result(float_filter, DType::kF32, 255 * 1e-6);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(PrepareImage, ALetterboxKeepsAPlainColourUpToItsBorder) {
  const RecipeMaker maker({.framework = InputSpec::Framework::kLetterbox,
                           .fixed_size = Size{64, 64},
                           .mean = {0, 0, 0},
                           .deviation = {1, 1, 1},
                           .size_divisible = 1,
                           .interpolation = "opencv-linear",
                           .rescale_factor = 1,
                           .bgr = true});
  for (const Size size : {Size{1, 2}, Size{3, 6}, Size{32, 64}, Size{101, 202}}) {
    const Image image(size);
    for (size_t i = 0; i < Image::bytes_for(size); ++i) image.data()[i] = 10 + i % 3 * 100;
    const Tensor batch = Tensor::zeros({1, 3, 64, 64});
    prepare_image(maker.make(size), image, batch, 0);
    for (int i = 0; i < 3 * 64 * 64; ++i) {
      const int y = i / 64 % 64;
      const int channel = i / (64 * 64);
      ASSERT_EQ(batch.as<float>()[i], y < 16 || y >= 48 ? 114 : 210 - 100 * channel) << i;
    }
  }
}

TEST(PrepareImage, RefusesAnImageOrABatchThatTheRecipeIsNotFor) {
  const Size size{2, 3};
  const Recipe recipe{size, {{Convert{}, size, DType::kF32}}, size, size};
  const Tensor batch = Tensor::zeros({1, 3, 2, 3});
  EXPECT_THAT([&] { prepare_image(recipe, Image({3, 2}), batch, 0); }, FailsWith("not for"));
  EXPECT_THAT([&] { prepare_image(recipe, Image(size), batch, 1); }, FailsWith("not for"));
  EXPECT_THAT(
      [&] {
        prepare_image(recipe, Image(size), Tensor::zeros({1, 3, 3, 2}), 0);
      },
      FailsWith("not for"));
}

}  // namespace
}  // namespace boxcar
