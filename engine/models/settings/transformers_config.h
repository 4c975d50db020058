#pragma once

#include <string>
#include <string_view>

#include "engine/base/datum.h"
#include "engine/models/checkpoint/checkpoint.h"

// What every family needs to read transformers' config.json.

namespace boxcar {

/// A mapping's text, or `otherwise` where it is missing or null. An error names the key.
std::string text_or(const Datum& map, std::string_view key, const std::string& otherwise);

/// Sets the setting `key`, as found, to the config's value of that name, or else to `otherwise`.
void copy_setting(const Datum& config, std::string_view key, const Datum& otherwise,
                  Checkpoint& checkpoint);

/// Sets `labels`, as found, from id2label or num_labels.
void read_config_labels(const Datum& config, Checkpoint& checkpoint);

}  // namespace boxcar
