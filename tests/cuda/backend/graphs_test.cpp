#include <gmock/gmock.h>

#include "tests/cases/whole_graphs.h"
#include "tests/cuda/emulation/emulated_gpu.h"

namespace boxcar {
namespace {

using testing::Each;
using testing::EndsWith;

TEST(WholeGraphs, GiveTheReferencesResultsHoweverTheirTensorsAreCutAndJoined) {
  for (int seed = 0; seed < 24; ++seed) {
    const Precision precision = seed % 3 == 0 ? Precision::kF32 : Precision::kF16;
    const Graph graph = seed < 2 ? yolo_parts() : tangled_graph(seed);
    EXPECT_EQ(check_graph(emulated_gpu(precision)->backend, graph, 1 + seed % 2,
                          rounding_of_a_graph(precision)),
              "")
        << "seed " << seed;
  }
}

TEST(WholeGraphs, AYolosJoinsAndSplitsCopyNothingAndItsLayersEndThemselves) {
  const CompiledModel model(yolo_parts(), emulated_gpu(Precision::kF16)->backend, 1);
  for (const int64_t images : {1, 3}) {
    const auto plan = model.plan({{images, 16, 8, 12}}, 1);
    std::map<std::string, std::vector<std::string>> kernels;
    for (size_t i = 0; i < plan->steps.size(); ++i) {
      const OperatorInfo info = model.describe_step(*plan, i);
      kernels[info.op].push_back(info.kernel);
    }
    EXPECT_EQ(kernels["Concat"], std::vector<std::string>(4, kInPlaceKernel));
    EXPECT_EQ(kernels["Split"], std::vector<std::string>(2, kInPlaceKernel));
    EXPECT_EQ(kernels["Conv+Silu+Add"].size(), 2U);
    EXPECT_THAT(kernels["Conv+Silu+Add"], Each(EndsWith("tensor-cores")));
    EXPECT_THAT(kernels["ScaledAttention"], testing::ElementsAre("cuda:tensor-cores"));
    for (const char* apart : {"Add", "Silu", "Softmax"})
      EXPECT_FALSE(kernels.contains(apart)) << apart;
  }
}

TEST(WholeGraphs, TwoThreadsGetALoneThreadsAnswers) {
  EXPECT_EQ(check_two_threads(emulated_gpu(Precision::kF16)->backend, yolo_parts()), "");
}

}  // namespace
}  // namespace boxcar
