// Sizes are compared with the frameworks' in test_recipe.py.
#include "preprocessing/recipe/recipe_maker.h"

#include <gtest/gtest.h>

#include "tests/support/errors.h"

namespace boxcar {
namespace {

InputSpec with_step(const std::string& name, const std::string& argument, const Datum& value) {
  InputSpec spec;
  spec.transforms = Datum::list({Datum::map({name}, {Datum::map({argument}, {value})})});
  return spec;
}

TEST(RecipeMaker, ALargePhotoIsNeverHeldAsFloats) {
  const Recipe recipe = RecipeMaker({}).make({3000, 4000});
  for (const RecipeStep& step : recipe.steps) EXPECT_EQ(step.size, (Size{800, 1066}));
  EXPECT_LT(recipe.scratch_bytes, size_t{4} << 20U);
}

TEST(RecipeMaker, AThinImageThatAResizeWouldBlowUpIsRefusedFromItsSize) {
  const RecipeMaker maker(with_step("resize", "size", Datum::number(800)));
  const auto too_large =
      ::testing::Throws<Error>(::testing::Property(&Error::code, Code::kTooLarge));
  EXPECT_THAT([&] { maker.make({1, 4000}); }, too_large);
  EXPECT_THAT([&] { maker.make({1, 4000}); }, FailsWith("would give 3200000x800"));
  EXPECT_GT(maker.make({1, 1000}).scratch_bytes, size_t{3} * 800 * 800'000);
}

TEST(RecipeMaker, TheLargestSizesOverflowNothing) {
  const RecipeMaker maker(with_step("resize", "size", Datum::number(kMaxStepSide)));
  EXPECT_GT(maker.make({1, 1}).scratch_bytes, size_t{3} << 40U);
  EXPECT_THAT([&] { maker.make({1, kMaxStepSide}); }, FailsWith("1099511627776x1048576"));
  EXPECT_THAT([&] { maker.make({INT32_MAX, INT32_MAX}); }, FailsWith("pixels a side"));
  const RecipeMaker padder(with_step("pad", "padding", Datum::number(kMaxStepSide)));
  EXPECT_THAT([&] { padder.make({5, 5}); }, FailsWith("more than 1048576 pixels wide"));
}

TEST(RecipeMaker, AnImageThatDoesNotFitPadSizeIsRefused) {
  InputSpec spec;
  spec.framework = InputSpec::Framework::kTransformers;
  spec.pad_size = Size{800, 1333};
  EXPECT_EQ(RecipeMaker(spec).make({480, 640}).padded, *spec.pad_size);
  EXPECT_THAT([&] { RecipeMaker(spec).make({640, 480}); }, FailsWith("pad_size of 1333x800"));
}

TEST(RecipeMaker, WrongSettingsAreRefusedAtLoad) {
  const auto loading = [](const InputSpec& spec) { return [spec] { RecipeMaker{spec}; }; };
  EXPECT_THAT(loading({.min_size = 0}), FailsWith("min_size"));
  EXPECT_THAT(loading({.deviation = {1, 0, 1}}), FailsWith("image_std"));
  EXPECT_THAT(loading({.size_divisible = 0}), FailsWith("size_divisible"));
  EXPECT_THAT(loading({.interpolation = "box"}), FailsWith("unknown interpolation 'box'"));
  constexpr auto kLetterbox = InputSpec::Framework::kLetterbox;
  EXPECT_THAT(loading({.framework = kLetterbox}), FailsWith("give fixed_size"));
  EXPECT_THAT(loading({.framework = kLetterbox, .fixed_size = Size{64, 64}, .pad_value = 256}),
              FailsWith("pad_value"));
}

}  // namespace
}  // namespace boxcar
