#include "engine/backends/cuda/runtime/workspace.h"
#include "engine/backends/reference/reference_backend.h"
#include "tests/cuda/backend/scoped.h"
#include "tests/cuda/emulation/emulated_gpu.h"
#include "tests/cuda/emulation/machine.h"
#include "tests/engine/models/whole_detector.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

using emulation::machine;

class OnGpu : public WholeDetector {
 protected:
  void expect_references_boxes(const std::vector<Picture>& pictures) {
    const std::vector<Tensor> found = detect(detector, pictures, arena);
    for (size_t n = 0; n < found.size(); ++n) {
      EXPECT_TRUE(are_close(found[n], alone(pictures[n]), 1e-4F)) << "image " << n;
    }
  }
  Tensor alone(const Picture& picture) const {
    Arena on_host;
    return detect(reference, {picture}, on_host)[0];
  }
  int64_t graph_launches() const { return gpu->usage().value_or(GpuUsage()).graph_launches; }

  const std::shared_ptr<const Device> gpu = emulated_gpu();
  const Detector detector = load(GetParam(), gpu->backend);
  const Detector reference = load(GetParam(), make_reference_backend());
  Arena arena;
};

TEST_P(OnGpu, EachImageOfABatchGetsTheReferencesBoxes) {
  const std::vector pictures = {picture({50, 96}, 0.05F), picture(kPadded, 1),
                                picture({64, 33}, 0)};
  ASSERT_GT(alone(pictures[0]).dim(0), 5);
  ASSERT_EQ(alone(pictures[1]).dim(0), 0);
  expect_references_boxes(pictures);
}

TEST_P(OnGpu, ARunWaitsOnceAndCopiesOnlyThroughPinnedMemory) {
  const std::vector pictures = {picture(kPadded, 0), picture(kPadded, 0)};
  detect(detector, pictures, arena);
  const int64_t waits = machine().waits;
  const int64_t unpinned = machine().unpinned_copies;
  const int64_t downloaded = machine().downloaded_bytes;
  detect(detector, pictures, arena);
  EXPECT_EQ(machine().waits - waits, 1);
  EXPECT_EQ(machine().spinning_waits, 0);
  EXPECT_EQ(machine().unpinned_copies, unpinned);
  // Six numbers for each detection, and a count.
  EXPECT_EQ(machine().downloaded_bytes - downloaded,
            2 * 4 * (6 * detector.info().max_detections + 1));
  for (const OperatorInfo& info : detector.operators(kPadded, 1))
    EXPECT_NE(info.kernel, kHostKernel) << info.name;
}

TEST_P(OnGpu, AShapeThatRecursIsReplayedWithEachRunsOwnPixelsSizeAndThreshold) {
  const int64_t before = graph_launches();
  expect_references_boxes({picture(kPadded, 0)});
  EXPECT_EQ(graph_launches() - before, 0);
  expect_references_boxes({picture({40, 90}, 0.3F)});
  expect_references_boxes({picture({64, 70}, 0.1F)});
  EXPECT_EQ(graph_launches() - before, 2);

  // The arena grows, so the graph's addresses may be gone.
  detect(detector, std::vector(3, picture(kPadded, 0)), arena);
  expect_references_boxes({picture(kPadded, 0.2F)});
  arena = {};
  EXPECT_EQ(machine().live_graphs, 0);
}

TEST_P(OnGpu, ItRunsWithNeitherGraphsNorFusedKernels) {
  const Scoped uncaptured(machine().captures, false);
  const Scoped unfused(machine().fuses, false);
  const Scoped a10(cuda::Gpu::open(0).capability, 86);
  const Scoped all_are_large(cuda::Gpu::open(0).multiprocessors, 0);
  const int64_t before = graph_launches();
  const Picture same = picture(kPadded, 0);
  detect(detector, {same}, arena);
  expect_references_boxes({same});
  EXPECT_EQ(graph_launches(), before);
}

TEST_P(OnGpu, ItRunsWithoutMemoryPools) {
  const Scoped none(machine().has_pools, false);
  const Scoped known(cuda::Gpu::open(0).has_pools, false);
  for (int run = 0; run < 3; ++run) expect_references_boxes({picture(kPadded, 0)});
  const size_t used = machine().used_bytes;
  {
    // What is let go before its work has run must outlive that work.
    const auto queue = arena.open_queue(*gpu->backend, 1);
    queue->place(Tensor::zeros({1000}));
    EXPECT_EQ(machine().used_bytes, used + 4000);
  }
  EXPECT_EQ(machine().used_bytes, used);
}

TEST_P(OnGpu, AShapeThatIsSetUpAheadIsPlannedByNoWorker) {
  const Scoped a10(cuda::Gpu::open(0).capability, 86);
  const Scoped all_are_large(cuda::Gpu::open(0).multiprocessors, 0);
  const int64_t before = machine().library_plans;
  detector.set_up(5, kPadded, 1);
  const int64_t planned = machine().library_plans;
  EXPECT_GT(planned, before);
  Arena second_worker;
  for (Arena* worker : {&arena, &second_worker})
    detect(detector, std::vector(5, picture(kPadded, 0)), *worker);
  EXPECT_EQ(machine().library_plans, planned);
}

TEST_P(OnGpu, ABatchThatDoesNotFitFailsAndTheNextOneRuns) {
  const Picture one = picture(kPadded, 0);
  detect(detector, {one}, arena);
  const Scoped full(machine().memory, machine().used_bytes + 4096);
  const auto large = [&] { detect(detector, {one, one, one}, arena); };
  EXPECT_THAT(large,
              testing::Throws<Error>(testing::Property(&Error::code, Code::kResourceExhausted)));
  EXPECT_THAT(large, FailsWith("the GPU ran out of memory"));
  expect_references_boxes({one});
  EXPECT_EQ(gpu->failure(), "");
}

TEST_P(OnGpu, ARunThatFailsIsNotTheOneThatGoesBeforeACapture) {
  const Scoped a10(cuda::Gpu::open(0).capability, 86);
  const Scoped needs_a_workspace(cuda::Gpu::open(0).multiprocessors, 0);
  const Picture one = picture(kPadded, 0);
  detector.reserve(kPadded, 1, arena);
  {
    const Scoped full(machine().memory, machine().used_bytes + 4096);
    EXPECT_THAT([&] { detect(detector, {one}, arena); }, FailsWith("out of memory"));
  }
  const int64_t before = graph_launches();
  detect(detector, {one}, arena);
  detect(detector, {one}, arena);
  EXPECT_EQ(graph_launches() - before, 1);
}

TEST_P(OnGpu, HalfPrecisionStoresFeaturesNarrowAndFindsNearlyTheSameBoxes) {
  const Picture one = picture(kPadded, 0.05F);
  const Tensor expected = alone(one);
  for (const Precision precision : {Precision::kF16, Precision::kBF16}) {
    const float slack = precision == Precision::kF16 ? 0.5F : 4.0F;
    const Detector narrow = load(GetParam(), emulated_gpu(precision)->backend);
    EXPECT_THAT(narrow.operators(kPadded, 1)[0].output, testing::StartsWith(to_string(precision)));
    for (const OperatorInfo& info : narrow.operators(kPadded, 1)) {
      const bool on_boxes = info.op == "Proposals" || info.op == "DecodeBoxes" ||
                            info.op == "Softmax" || info.op == "BatchedNms" ||
                            info.op == "Sigmoid" || info.op == "SelectBoxes";
      EXPECT_FALSE(on_boxes && !info.output.starts_with("f32")) << info.name;
    }

    const Tensor found = detect(narrow, {one}, arena)[0];
    const auto has_partner = [&](const float* row) {
      for (int64_t i = 0; i < found.dim(0); ++i) {
        const float* other = found.as<float>() + 6 * i;
        const auto near = [&](float a, float b) { return std::abs(a - b) < slack; };
        if (other[5] == row[5] && std::equal(row, row + 5, other, near)) return true;
      }
      return false;
    };
    int64_t matched = 0;
    for (int64_t i = 0; i < expected.dim(0); ++i)
      matched += has_partner(expected.as<float>() + 6 * i) ? 1 : 0;
    EXPECT_GE(10 * matched, 8 * expected.dim(0)) << to_string(precision);
    EXPECT_FALSE(are_close(found, expected, 1e-6F));
  }
}

INSTANTIATE_TEST_SUITE_P(Cuda, OnGpu, testing::Values("faster_rcnn", "detectron2", "detr"),
                         [](const auto& test) { return test.param; });

TEST(GpuMemory, AWorkspaceGrowsAsFarAsItsShareAndWhatIsFree) {
  cuda::Gpu& gpu = cuda::Gpu::open(0);
  cuda::Workspace workspace(gpu);
  ASSERT_TRUE(workspace.grow_to(3 << 20));
  const std::byte* first = workspace.data();
  EXPECT_FALSE(workspace.grow_to(gpu.total_bytes / 16 + 1));
  {
    const Scoped full(machine().memory, machine().used_bytes + 4096);
    EXPECT_FALSE(workspace.grow_to(5 << 20));
    EXPECT_TRUE(workspace.grow_to(4 << 20));
  }
  EXPECT_EQ(workspace.data(), first);
  ASSERT_TRUE(workspace.grow_to(5 << 20));
  EXPECT_TRUE(emulation::is_device_memory(workspace.data(), 5 << 20));
  EXPECT_TRUE(emulation::is_device_memory(first, 3 << 20));
}

TEST(GpuMemory, GraphsAreBoundedAndAModelGivesAllOfItBack) {
  const auto gpu = emulated_gpu();
  const size_t before = machine().used_bytes;
  {
    const Detector detector = load("detr", gpu->backend);
    Arena arena;
    detector.reserve({16, 160}, 1, arena);
    for (int width = 1; width <= 135; ++width) {
      const Size size{4, width};
      for (int run = 0; run < 2; ++run)
        detector.detect({size, {{size}}}, Detector::fill_with_noise, arena);
    }
    EXPECT_EQ(machine().live_graphs, 128);
  }
  EXPECT_EQ(machine().used_bytes, before);
}

}  // namespace
}  // namespace boxcar
