// Whatever a file's bytes, reading it gives weights or an Error. The sanitizers watch for the rest.

#include "engine/formats/file_format.h"
#include "engine/formats/pytorch/torch_file.h"
#include "engine/formats/text/json.h"
#include "engine/models/checkpoint/find_weights.h"
#include "engine/models/checkpoint/model_yaml.h"
#include "engine/models/families/detectron2/detectron2.h"
#include "engine/models/families/detr/detr.h"
#include "engine/models/families/faster_rcnn/faster_rcnn.h"
#include "engine/models/settings/preprocessor_config.h"
#include "tests/engine/formats/sample_files.h"
#include "tests/support/errors.h"

namespace boxcar::samples {
namespace {

using testing::ElementsAre;

constexpr int kMutants = 2000;

std::string state_dict() { return dict({{"w", tensor()}}); }

/// Has the attributes that settings are read from, among them a tensor and NumPy's values.
std::string whole_model() {
  const std::string dtype = "cnumpy\ndtype\n" + text("f8") + "\x85R(K\x03" + text("<") + "tb";
  const std::string scalar = "cnumpy\nscalar\n" + dtype + "C\x08" + bytes_of(0.5) + "\x86R";
  const std::string array = "cnumpy\n_reconstruct\n)R(K\x01" + integers({1, 1}) + dtype +
                            "\x89"
                            "C\x08" +
                            bytes_of(32.0) + "tb";
  const std::string norm = module({}, {}, {{"_buffers", dict({{"running_var", tensor()}})}});
  const std::string body = module({{"bn", norm}}, {}, {{"return_layers", dict({{"bn", "K\x01"}})}});
  const std::string pool =
      module({}, {}, {{"output_size", integers({7, 7})}, {"featmap_names", integers({1})}});
  return module(
      {{"transform", module({}, {}, {{"min_size", integers({8})}, {"image_mean", tensor()}})},
       {"backbone", module({{"body", body}})},
       {"rpn", module({{"anchor_generator", module({}, {}, {{"sizes", array}})}})},
       {"roi_heads", module({{"box_roi_pool", pool}}, {}, {{"score_thresh", scalar}})}},
      {{"w", tensor()}});
}

/// As in detectron2's model zoo, with an array in each of NumPy's two forms.
std::string array_pickle() {
  const std::string dtype = "cnumpy\ndtype\n" + text("f4") + "\x85R(K\x03" + text("<") + "tb";
  const std::string data = "C\x18" + six_floats();
  const std::string state =
      "cnumpy\n_reconstruct\n)R(K\x01" + integers({2, 3}) + dtype + "\x89" + data + "tb";
  const std::string buffer = "cnumpy\n_frombuffer\n(" + data + dtype + integers({2, 3}) +
                             text("K") + integers({1, 0}) + "tR";
  return "\x80\x04" + dict({{"model", dict({{"w", state}, {"t", buffer}})}}) + ".";
}

/// How many mutants `read` refuses. Anything but an Error that blames the input fails the test.
template <class Read>
int refusals(const std::string& sound, const Read& read) {
  read(sound);
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): a failure must be repeatable.
  int refused = 0;
  for (int i = 0; i < kMutants; ++i) {
    try {
      read(mutated(sound, random));
    } catch (const Error& error) {
      EXPECT_NE(error.code(), Code::kInternal) << error.what();
      ++refused;
    }
  }
  return refused;
}

TEST(CutOffFile, IsRefusedAtEveryLength) {
  for (const std::string& file :
       {zip_file(state_dict()), legacy_file(state_dict()), safetensors_file(), array_pickle()}) {
    for (size_t length = 0; length < file.size(); ++length) {
      EXPECT_THAT([&] { read_bytes(file.substr(0, length)); },
                  FailsWith(length < 16 ? "" : "copy or download it again"))
          << length << " bytes of " << quote(file, 8);
    }
  }
}

TEST(DamagedZip, IsRefusedOrGivesTheRightValues) {
  for (const int method : {ZIP_CM_STORE, ZIP_CM_DEFLATE}) {
    const int refused = refusals(zip_file(state_dict(), method), [](const std::string& bytes) {
      EXPECT_THAT(values_of(read_bytes(bytes)), ElementsAre(0, 1, 2, 3, 4, 5));
    });
    EXPECT_GT(refused, kMutants / 2);
  }
}

// These formats have no checksum, so a changed value passes.
TEST(DamagedFile, WithoutAChecksumIsReadOrRefused) {
  for (const std::string& file : {legacy_file(state_dict()), safetensors_file()}) {
    EXPECT_GT(refusals(file, read_bytes), kMutants / 2);
  }
}

TEST(DamagedFile, OfArraysIsReadOrRefused) {
  EXPECT_THAT(values_of(read_bytes(array_pickle())), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(values_of(read_bytes(array_pickle()), "t"), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_GT(refusals(array_pickle(), read_bytes), kMutants / 4);
}

TEST(DamagedFile, OfADetectron2ConfigIsReadOrRefused) {
  struct OneFile final : ModelFolder {
    std::optional<std::filesystem::path> find(const std::string&) override { return file.path(); }
    std::string default_weights() override { return ""; }
    ScratchFile file;
  } folder;
  const std::string yaml = R"(MODEL:
  BACKBONE: {NAME: build_resnet_fpn_backbone}
  ANCHOR_GENERATOR:
    SIZES: ((32,), (64,))
  RPN: {IN_FEATURES: [p2, p3]}
  ROI_HEADS: {NAME: StandardROIHeads}
  ROI_BOX_HEAD: {NAME: FastRCNNConvFCHead}
)";
  const auto read_config = [&](const std::string& bytes) {
    folder.file.write(bytes);
    Checkpoint checkpoint{{{"rpn_head.objectness_logits.weight", Tensor::zeros({1})}}};
    detectron2::read_config_files(folder, {}, checkpoint);
  };
  EXPECT_GT(refusals(yaml, read_config), kMutants / 4);
}

TEST(DamagedFile, OfAWholeModelIsReadOrRefused) {
  const std::string file = legacy_file(whole_model());
  // It has a Faster R-CNN's attributes and none of its layers, so it is refused after they are
  // read.
  const auto read_settings = [](const std::string& bytes) {
    const ScratchFile scratch;
    scratch.write(bytes);
    const InputFile input(scratch.path());
    TorchFile torch(input, weights_format(input));
    Checkpoint checkpoint;
    try {
      const Pickled* detector = find_weights(torch.root(), "").detector;
      if (detector != nullptr) faster_rcnn::read_pickled(*detector, torch, {}, checkpoint);
    } catch (const Error& error) {
      if (error.code() == Code::kInternal || checkpoint.settings.all().empty()) throw;
    }
    return checkpoint.settings;
  };
  EXPECT_THAT([&] { read_bytes(file); }, FailsWith("differs from torchvision's"));
  const Settings settings = read_settings(file);
  EXPECT_EQ(settings.find("anchor_sizes")->to_string(), "[[32]]");
  EXPECT_EQ(settings.find("box_score_thresh")->to_string(), "0.5");
  EXPECT_EQ(settings.find("image_mean")->to_string(), "[[0, 1, 2], [3, 4, 5]]");
  EXPECT_GT(refusals(file, read_settings), kMutants / 4);
}

TEST(DamagedFile, OfSettingsIsReadOrRefused) {
  const std::string yaml =
      "format: 1\nlabels:\n  - a\n  - 'b c'\nanchor_sizes: [&s [32], *s]\nbatch_norm_eps: 1e-5\n"
      "transforms: [{resize: {size: [4, 6], antialias: false}}]  # as in training\n";
  EXPECT_GT(refusals(yaml, parse_model_yaml), kMutants / 4);

  const std::string json = R"({"id2label": {"0": "a", "1": "b"}, "size": {"height": 4, "width": 6},
      "backbone_config": {"depths": [1, 2], "out_indices": [2]}, "resample": 3, "pad_size": [8, 8]})";
  const auto read_configs = [](const std::string& bytes) {
    Checkpoint checkpoint;
    detr::read_config(parse_json(bytes), checkpoint);
    read_preprocessor_config(parse_json(bytes), checkpoint);
  };
  EXPECT_GT(refusals(json, read_configs), kMutants / 4);
}

}  // namespace
}  // namespace boxcar::samples
