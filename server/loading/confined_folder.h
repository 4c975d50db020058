#pragma once

#include <filesystem>
#include <string>

#include "engine/formats/model_folder.h"

namespace boxcar {

inline constexpr const char* kLeadsOutside =
    " leads outside the repository; put the files themselves in it";

/// Whether `path` leads to `root`, which is a real path, or to something under it.
bool is_inside(const std::filesystem::path& path, const std::filesystem::path& root);

/// A folder that fails on a file which `..`, a whole path or a link would take outside `root`,
/// and on one that is only partly copied.
class ConfinedFolder final : public ModelFolder {
 public:
  ConfinedFolder(const std::filesystem::path& path, std::filesystem::path root)
      : path_(path), root_(std::move(root)), folder_(path) {}

  std::optional<std::filesystem::path> find(const std::string& name) override;
  std::string default_weights() override { return folder_.default_weights(); }
  bool has_only_onnx() const override { return folder_.has_only_onnx(); }

 private:
  std::filesystem::path path_;
  std::filesystem::path root_;
  LocalFolder folder_;
};

}  // namespace boxcar
