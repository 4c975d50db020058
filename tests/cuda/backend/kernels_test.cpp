#include "engine/backends/cuda/runtime/gpu.h"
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

Cases weighted_cases() {
  Cases layers = layer_cases();
  std::ranges::copy(region_detail_cases(), std::back_inserter(layers));
  std::erase_if(layers, [](const Case& test) { return fused_activation(test.op) == nullptr; });
  return layers;
}

TEST_P(Kernels, GiveTheReferencesResults) {
  check(all_cases());
  EXPECT_EQ(machine().live_graphs, 0);
}

// On a GPU of no multiprocessors, every layer counts as large.
TEST_P(Kernels, GiveLargeLayersToTheLibrariesAndFinishThoseThatTheyCannotFuse) {
  const Scoped a10(cuda::Gpu::open(0).capability, 86);
  const Scoped tiny(cuda::Gpu::open(0).multiprocessors, 0);
  const int64_t fused = machine().fused_calls;
  check(weighted_cases());
  EXPECT_GT(machine().fused_calls, fused + 10);
  const Scoped unfused(machine().fuses, false);
  check(weighted_cases());
}

TEST(DenseKernel, EveryTileGivesTheReferencesResultsWhereItFits) {
  struct Kind {
    int capability;
    size_t shared_kibibytes;
    Variation variation;
    size_t tiles;
  };
  cuda::Gpu& gpu = cuda::Gpu::open(0);
  for (const Kind& kind : {Kind{90, 227, kVariations[0], 4},
                           {90, 227, kVariations[2], 5},
                           {86, 99, kVariations[0], 4},
                           {75, 64, kVariations[2], 3}}) {
    const Scoped its_own(machine().capability, kind.capability);
    const Scoped as_known(gpu.capability, kind.capability);
    const Scoped as_built(gpu.code_capability, kind.capability);
    const Scoped shared(gpu.most_shared_bytes, kind.shared_kibibytes << 10U);
    std::set<std::string> kernels;
    for (const Case& test : tile_cases(400)) {
      EXPECT_EQ(check_on_device(*emulated_gpu(kind.variation.precision)->backend, kind.variation,
                                test, nullptr, &kernels),
                "")
          << test.name();
    }
    EXPECT_EQ(kernels.size(), kind.tiles) << "sm_" << kind.capability << ": " << join(kernels);
  }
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
