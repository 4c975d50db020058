#include "tests/cases/variation.h"
#include "tests/cuda/backend/scoped.h"
#include "tests/cuda/emulation/emulated_gpu.h"
#include "tests/cuda/emulation/machine.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

using emulation::machine;

class Kernels : public testing::TestWithParam<Variation> {
 protected:
  static void check(const Cases& cases) {
    const auto gpu = emulated_gpu(GetParam().precision);
    for (const Case& test : cases)
      EXPECT_EQ(check_on_device(*gpu->backend, GetParam(), test), "") << test.name();
  }
};

TEST_P(Kernels, GiveTheReferencesResults) {
  const int64_t fused = machine().fused_calls;
  check(all_cases());
  EXPECT_GT(machine().fused_calls, fused);
  EXPECT_EQ(machine().live_graphs, 0);
}

TEST_P(Kernels, FinishALayerThatTheLibrariesCannotFuse) {
  const Scoped unfused(machine().fuses, false);
  Cases layers = layer_cases();
  std::erase_if(layers, [](const Case& test) { return fused_activation(test.op) == nullptr; });
  check(layers);
}

INSTANTIATE_TEST_SUITE_P(Cuda, Kernels, testing::ValuesIn(kVariations),
                         [](const auto& test) { return test.param.name; });

TEST(Faults, WhatAKernelFindsWrongIsAnErrorAtTheNextWait) {
  const auto run = [](const Op& op, const std::vector<Tensor>& inputs) {
    return [=] { evaluate(*emulated_gpu()->backend, op, inputs); };
  };
  const Tensor x = Tensor::zeros({1, 2, 3, 3});
  const auto pooling = [&](float corner, int64_t image) {
    return run(IndexedRoiAlign{{{1}, 2}},
               {x, floats({1, 4}, {0, 0, corner, 1}), Tensor::list({image})});
  };
  EXPECT_THAT(run(Gather{1}, {x, Tensor::list({2})}), FailsWith("an index is outside"));
  EXPECT_THAT(run(Gather{1}, {x, Tensor::list({INT64_MIN})}), FailsWith("an index is outside"));
  EXPECT_THAT(run(ScatterNd{}, {x, Tensor::list({0, 0, 0, -4}), floats({}, {1})}),
              FailsWith("an index is outside"));
  EXPECT_THAT(run(Binary{Binary::Kind::kDiv}, {Tensor::list({1}), Tensor::list({0})}),
              FailsWith("zero"));
  EXPECT_THAT(pooling(1, 1), FailsWith("a box is on no image"));
  EXPECT_THAT(pooling(INFINITY, 0), FailsWith("far outside"));
  EXPECT_NO_THROW(pooling(1, 0)());
}

}  // namespace
}  // namespace boxcar
