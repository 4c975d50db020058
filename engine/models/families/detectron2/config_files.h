#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/datum.h"
#include "engine/formats/model_folder.h"

namespace boxcar {

/// One of detectron2's YAML configs, with the files that it inherits from through `_BASE_`. They
/// are read as data: a Python tag has no effect.
class ConfigFiles {
 public:
  /// The file `name` must be in `folder`. Errors name the path.
  ConfigFiles(ModelFolder& folder, const std::string& name);

  /// The value at a dotted key, such as MODEL.RPN.NMS_THRESH, in the first file that sets it. Text
  /// that spells a Python tuple, list or number becomes one, as it does in detectron2.
  std::optional<Datum> find(std::string_view key) const;

 private:
  std::vector<Datum> documents_;  ///< The file itself, then each base.
};

}  // namespace boxcar
