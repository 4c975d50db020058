#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace boxcar {
namespace {

TEST(Tensor, RefusesShapesThatOverflow) {
  EXPECT_THAT([] { element_count({1L << 40, 1L << 40}); }, FailsWith("no tensor can have"));
  EXPECT_THAT([] { element_count({2, -1}); }, FailsWith("no tensor can have"));
}

TEST(Tensor, CopiesBetweenLayouts) {
  const Tensor last({DType::kF32, {1, 2, 1, 3}, Layout::kChannelsLast});
  copy_elements(floats({1, 2, 1, 3}, {1, 2, 3, 4, 5, 6}), last);
  EXPECT_THAT(std::vector(last.as<float>(), last.as<float>() + 6),
              testing::ElementsAre(1, 4, 2, 5, 3, 6));
}

}  // namespace
}  // namespace boxcar
