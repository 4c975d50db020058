#include "tests/engine/backends/against_reference.h"

namespace boxcar {
namespace {

using GroupNormalization = AgainstReference;

TEST_F(GroupNormalization, TakesEachGroupOverItsChannelsAndCellsWithNoBesselCorrection) {
  const Tensor x = floats({1, 4, 1, 2}, {0, 0, 4, 4, 7, 13, 13, 7});
  const Tensor y =
      check(GroupNorm{2, 0}, {x, floats({4}, {1, 2, 3, 4}), floats({4}, {0, 0, 0, 10})})[0];
  EXPECT_TRUE(are_close(y, floats({1, 4, 1, 2}, {-1, -1, 2, 2, -3, 3, 14, 6})));
}

TEST_F(GroupNormalization, GivesTheSameBitsInAnyBatchAndOnAnyThreads) {
  const GroupNorm op{4};
  const Tensor batch = random.uniform({3, 24, 19, 23}, -1, 5);
  const Tensor weight = random.uniform({24});
  const Tensor bias = random.uniform({24});
  const auto last_of = [](const Tensor& all) {
    const auto values = all.values<float>().last(all.type.elements() / 3);
    return floats({1, 24, 19, 23}, {values.begin(), values.end()});
  };
  const auto gpu = emulated_gpu();
  for (const std::shared_ptr<const Backend>& backend : {make_cpu_backend(), gpu->backend}) {
    EXPECT_TRUE(are_close(last_of(evaluate(*backend, op, {batch, weight, bias}, 3)[0]),
                          evaluate(*backend, op, {last_of(batch), weight, bias})[0], 0));
  }
}

}  // namespace
}  // namespace boxcar
