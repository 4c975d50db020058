#include "engine/models/detector.h"

#include <cstring>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/reference/reference_backend.h"
#include "tests/engine/models/tiny_models.h"

namespace boxcar {
namespace {

constexpr Size kPadded = {64, 96};

struct Picture {
  Tensor pixels;
  DetectorBatch::Image image;
};

Detector load(const std::string& family, const std::shared_ptr<const Backend>& backend) {
  Settings settings;
  const auto give = [&](const char* key, double value) {
    settings.set(key, Datum::number(value), Source::kGiven);
  };
  if (family == "detr") {
    give("encoder_attention_heads", 2);
    give("decoder_attention_heads", 4);
    return {TinyModels::detr(), settings, backend, {}};
  }
  give("rpn_post_nms_top_n_test", 40);
  give("rpn_nms_thresh", 0.1);  // So that counts fall short of the capacity.
  if (family == "faster_rcnn") return {TinyModels::faster_rcnn(), settings, backend, {}};
  settings.set("fpn_fuse_type", Datum::string("avg"), Source::kGiven);
  return {TinyModels::detectron2(), settings, backend, {}};
}

std::vector<Tensor> detect(const Detector& detector, const std::vector<Picture>& pictures,
                           int threads) {
  DetectorBatch batch{kPadded, {}, threads};
  for (const Picture& picture : pictures) batch.images.push_back(picture.image);
  const auto fill = [&](const TensorView& images) {
    TensorView one = images;
    one.type.shape[0] = 1;
    for (const Picture& picture : pictures) {
      copy_elements(picture.pixels, one);
      one.data = one.as<float>() + one.type.elements();
    }
  };
  Arena arena;
  const size_t bytes = detector.arena_bytes(static_cast<int>(pictures.size()), kPadded, threads);
  std::memset(arena.reserve(*make_cpu_backend(), bytes), 0xff, bytes);  // NaNs.

  std::vector<Tensor> tables;
  for (const std::vector<Detection>& found : detector.detect(batch, fill, arena)) {
    std::vector<float> rows;
    for (const Detection& d : found) {
      rows.insert(rows.end(), {d.box[0], d.box[1], d.box[2], d.box[3], 100 * d.score,
                               static_cast<float>(d.label_id)});
    }
    tables.push_back(floats({std::ssize(found), 6}, rows));
  }
  return tables;
}

class WholeDetector : public testing::TestWithParam<std::string> {
 protected:
  Picture picture(Size size, float threshold) {
    return {random_.uniform({1, 3, kPadded.height, kPadded.width}, -2, 2), {size, threshold}};
  }

 private:
  Random random_;
};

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
    const bool light = info.op == "ImageTokens" || info.op == "SelectQueries";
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
