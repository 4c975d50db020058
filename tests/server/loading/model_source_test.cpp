#include "server/loading/model_source.h"

#include <filesystem>
#include <fstream>
#include <random>

#include "tests/support/errors.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

/// Runs in an empty folder of its own.
class ModelArgument : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directory(root_);
    fs::current_path(root_);
  }
  void TearDown() override {
    fs::current_path(before_);
    fs::remove_all(root_);
  }

  static void make(const std::vector<fs::path>& files) {
    for (const fs::path& file : files) {
      fs::create_directories(fs::absolute(file).parent_path());
      std::ofstream(file) << "";
    }
  }

  /// "NAME from SOURCE" for each model.
  static std::vector<std::string> resolve(const std::vector<std::string>& arguments) {
    std::vector<std::string> models;
    for (const ModelSource& source : resolve_models(arguments)) {
      models.push_back(source.name + " from " + to_string(source));
    }
    return models;
  }

  static auto resolving(const std::vector<std::string>& arguments) {
    return [arguments] { resolve_models(arguments); };
  }

 private:
  const fs::path before_ = fs::current_path();
  const fs::path root_ = cat(testing::TempDir(), "boxcar-", std::random_device()());
};

TEST_F(ModelArgument, IsNamedAfterItsStemFolderRepositoryOrBuilder) {
  make({"runs/best.v2.pth", "cells/w.safetensors"});
  EXPECT_THAT(resolve({"runs/best.v2.pth", "cells/", "hf:me/detr@refs/pr/1",
                       "torchvision:fasterrcnn_resnet50_fpn"}),
              ElementsAre("best.v2 from runs/best.v2.pth", "cells from cells/",
                          "detr from hf:me/detr@refs/pr/1",
                          "fasterrcnn_resnet50_fpn from torchvision:fasterrcnn_resnet50_fpn"));
}

TEST_F(ModelArgument, ADotOrASettingsFileStandsForItsFolder) {
  make({"cells/model.yaml"});
  EXPECT_THAT(resolve({"cells/model.yaml"}), ElementsAre("cells from cells"));
  fs::current_path("cells");
  EXPECT_THAT(resolve({"."}), ElementsAre("cells from ."));
  EXPECT_THAT(resolve({"model.yaml"}), ElementsAre("cells from ."));
}

TEST_F(ModelArgument, TakesANameBeforeAnEqualsSign) {
  make({"a.pth"});
  EXPECT_THAT(resolve({"one=a.pth", "buňky 2=./a.pth", "three=hf:me/detr"}),
              ElementsAre("one from a.pth", "buňky 2 from ./a.pth", "three from hf:me/detr"));
}

TEST_F(ModelArgument, APathWithAnEqualsSignIsNotSplit) {
  make({"epoch=3-step=500.ckpt", "runs/lr=1/a.pth"});
  EXPECT_THAT(resolve({"epoch=3-step=500.ckpt", "best=epoch=3-step=500.ckpt", "runs/lr=1/a.pth"}),
              ElementsAre("epoch=3-step=500 from epoch=3-step=500.ckpt",
                          "best from epoch=3-step=500.ckpt", "a from runs/lr=1/a.pth"));
}

TEST_F(ModelArgument, AMissingPathWithAnEqualsSignIsQuotedWhole) {
  EXPECT_THAT(resolving({"epoch=4.ckpt"}), FailsWith("'epoch=4.ckpt'"));
}

TEST_F(ModelArgument, AFolderOfFoldersGivesEachModelInOrderAndSkipsTheRest) {
  make({"all/b/model.yaml", "all/a/W.PTH", "all/README.md", "all/logs/train.log",
        "all/.ipynb_checkpoints/model.yaml", "all/lost+found/x.pt", "elsewhere/w.pt"});
  fs::create_directory_symlink("../elsewhere", "all/c");
  EXPECT_THAT(resolve({"all"}), ElementsAre("a from all/a", "b from all/b", "c from all/c"));
  EXPECT_THAT(resolving({"x=all"}), FailsWith("gives one name to 3 models"));
  EXPECT_THAT([] { resolve_model("all"); }, FailsWith("several models ('a', 'b', 'c')"));
  EXPECT_THAT(resolving({"all/logs"}), FailsWith("there is no model in 'all/logs'"));
}

TEST_F(ModelArgument, ANameMustBeUniqueAndFitInAUrl) {
  make({"a/best.pth", "b/best.pth"});
  EXPECT_THAT(resolving({"a/best.pth", "b/best.pth"}), FailsWith("are both named 'best'"));
  for (const std::string& name :
       std::vector<std::string>{"", "..", "a\nb", "\xff", std::string(256, 'a')}) {
    EXPECT_THAT(resolving({name + "=a/best.pth"}), FailsWith("cannot name a model"));
  }
}

TEST_F(ModelArgument, AMissingModelGetsTheSpellingThatWasLikelyMeant) {
  EXPECT_THAT(resolving({"facebook/detr-resnet-50"}), FailsWith("'hf:facebook/detr-resnet-50'"));
  EXPECT_THAT(resolving({"fasterrcnn_resnet50_fpn"}), FailsWith("'torchvision:fasterrcnn_"));
  EXPECT_THAT(resolving({"torchvision:fasterrcnn_resnet50"}),
              FailsWith("did you mean 'fasterrcnn_resnet50_fpn'?"));
  EXPECT_THAT(resolving({"https://example.com/a.pth?raw=1"}), FailsWith("download the file first"));
  EXPECT_THAT(resolving({"a=~/a.pth"}), FailsWith("write $HOME"));
  EXPECT_THAT(resolving({""}), FailsWith("the model is empty"));
}

TEST_F(ModelArgument, AHubNameCannotLeaveTheCache) {
  for (const char* wrong :
       {"hf:", "hf:detr", "hf:../x", "hf:a/..", "hf:a/b/c", "hf:a--b/c", "hf:a/b c"}) {
    EXPECT_THAT(resolving({wrong}), FailsWith("expected hf:OWNER/NAME"));
  }
  for (const char* wrong : {"hf:a/b@", "hf:a/b@../../x", "hf:a/b@/x", "hf:a/b@a b"}) {
    EXPECT_THAT(resolving({wrong}), FailsWith("a branch, a tag or a commit"));
  }
}

}  // namespace
}  // namespace boxcar
