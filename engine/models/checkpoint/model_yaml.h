#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/models/settings/settings.h"

namespace boxcar {

/// What the user says about a model, in model.yaml or with --set.
struct GivenSettings {
  std::string weights;   ///< Relative to the model's folder; empty if not said.
  std::string backbone;  ///< Likewise.
  Settings settings;
};

GivenSettings parse_model_yaml(const std::string& text);

/// Errors name the path.
GivenSettings read_model_yaml(const std::filesystem::path& path);

/// Each is KEY=VALUE, with the value in YAML. The last for a key wins.
GivenSettings parse_overrides(const std::vector<std::string>& assignments);

/// Sets each of `from`'s keys in `into`, with its source.
void merge(const Settings& from, Settings& into);

}  // namespace boxcar
