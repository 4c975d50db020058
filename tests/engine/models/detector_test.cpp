#include "engine/models/detector.h"

#include <cstring>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/reference/reference_backend.h"
#include "tests/engine/models/whole_detector.h"

namespace boxcar {
namespace {

std::vector<Tensor> detect(const Detector& detector, const std::vector<Picture>& pictures,
                           int threads) {
  Arena arena;
  const size_t bytes = detector.arena_bytes(static_cast<int>(pictures.size()), kPadded, threads);
  std::memset(arena.reserve(*make_cpu_backend(), bytes), 0xff, bytes);  // NaNs.
  return detect(detector, pictures, arena, threads);
}

TEST_P(WholeDetector, GivesTheReferencesBoxesAtEachVectorWidth) {
  const std::vector<Picture> pictures = {picture(kPadded, 0.05F), picture({30, 61}, 0)};
  const std::vector<Tensor> expected =
      detect(load(GetParam(), make_reference_backend()), pictures, 1);
  ASSERT_GT(expected[0].dim(0), 5);
  for (const InstructionSet set : supported_instruction_sets()) {
    const std::vector<Tensor> found = detect(load(GetParam(), make_cpu_backend(set)), pictures, 2);
    for (size_t n = 0; n < found.size(); ++n) {
      EXPECT_TRUE(are_close(found[n], expected[n], 1e-4F)) << to_string(set);
    }
  }
}

TEST_P(WholeDetector, GivesEachImageInABatchWhatItGetsAlone) {
  const Detector detector = load(GetParam(), make_cpu_backend());
  const std::vector<Picture> pictures = {picture({50, 96}, 0.1F), picture(kPadded, 1),
                                         picture({64, 33}, 0)};
  const std::vector<Tensor> together = detect(detector, pictures, 3);
  EXPECT_GT(together[0].dim(0), 0);
  EXPECT_EQ(together[1].dim(0), 0);
  for (size_t n = 0; n < pictures.size(); ++n) {
    EXPECT_TRUE(are_close(together[n], detect(detector, {pictures[n]}, 1)[0], 0));
  }
}

TEST_P(WholeDetector, RunsNoHeavyOperatorOnAPlainKernel) {
  for (const OperatorInfo& info : load(GetParam(), make_cpu_backend()).operators(kPadded, 2)) {
    const bool light = info.op == "ImageTokens";
    EXPECT_EQ(info.kernel == "reference", light) << info.name << " " << info.op;
  }
}

INSTANTIATE_TEST_SUITE_P(Models, WholeDetector,
                         testing::Values("faster_rcnn", "detectron2", "detr"),
                         [](const auto& test) { return test.param; });

TEST(FasterRcnn, WithNoProposalsFindsNothing) {
  Settings settings;
  settings.set("rpn_score_thresh", Datum::number(1), Source::kGiven);
  const Detector detector(TinyModels::faster_rcnn(), settings, make_cpu_backend(), {});
  const Picture blank{Tensor::zeros({1, 3, kPadded.height, kPadded.width}), {kPadded, 0}};
  for (const Tensor& found : detect(detector, {blank, blank}, 2)) EXPECT_EQ(found.dim(0), 0);
}

}  // namespace
}  // namespace boxcar
