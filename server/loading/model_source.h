#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace boxcar {

/// Where one model comes from, and the name that requests know it by.
struct ModelSource {
  enum class Kind { kPath, kHub, kTorchvision };

  std::string name;
  Kind kind = Kind::kPath;
  std::string location;           ///< A file or a model folder, OWNER/NAME, or a builder's name.
  std::string revision = "main";  ///< For the hub: a branch, a tag or a commit.
  int64_t version = 1;
  std::string repository;  ///< If set, a real path that none of the model's files may lie outside.
};

/// A name is one segment of a URL's path, a metric's label and a protobuf string.
bool is_model_name(const std::string& name);

/// As the MODEL argument would spell it, without the name.
std::string to_string(const ModelSource& source);

/// The models that `[NAME=]MODEL` arguments stand for, in order: at least one for each, and
/// several for a folder of model folders. Reads no weights and downloads nothing. A path that
/// does not exist, an unusable name and a name used twice are errors.
std::vector<ModelSource> resolve_models(const std::vector<std::string>& arguments);

/// For commands that take one model: a folder of several is an error that lists them.
ModelSource resolve_model(const std::string& argument);

}  // namespace boxcar
