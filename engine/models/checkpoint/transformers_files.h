#pragma once

#include <optional>

#include "engine/base/error.h"
#include "engine/formats/model_folder.h"
#include "engine/models/checkpoint/checkpoint.h"
#include "engine/models/settings/preprocessor_config.h"

namespace boxcar {

/// transformers' files in a folder. Training scripts write files called config.json too, so what
/// is wrong with one counts only once it is known to describe the weights.
class TransformersFiles {
 public:
  explicit TransformersFiles(ModelFolder& folder);

  /// Fails now if transformers itself wrote a config that cannot be served.
  void check_early() const;

  /// Adds their settings, unless the weights are another framework's.
  void apply(Checkpoint& checkpoint) const;

 private:
  void read_config(const std::filesystem::path& path);
  void read_preprocessor(const std::vector<Processor>& accepted, Checkpoint& checkpoint) const;

  std::vector<std::string> names_;
  bool from_transformers_ = false;
  const Family* family_ = nullptr;  ///< The one that config.json describes.
  std::string model_type_;
  Datum preprocessor_;  ///< What it means depends on the family.
  Checkpoint found_;
  std::optional<Error> problem_;
};

}  // namespace boxcar
