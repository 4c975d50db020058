#pragma once

#include <string>
#include <vector>

#include "engine/models/detail_spec.h"
#include "engine/models/settings/settings_reader.h"

// The settings that models of every family have.

namespace boxcar {

using SettingKeys = std::vector<std::string>;

/// Fails on a key that is neither among those that every model has nor among `own`. `model` is what
/// messages call it.
void refuse_foreign_settings(const Settings& settings, const SettingKeys& own,
                             std::string_view model);

/// The keys that every model has, and those that every model built from weights has besides.
SettingKeys common_keys();
SettingKeys checkpoint_keys();

/// Refuses an `architecture` that is none of `names`. For a model of transformers they must include
/// the model_type, since its folder sets the architecture to that.
void check_architecture(SettingsReader& settings, const std::vector<std::string>& names);

/// The sizes in `input` are the model's defaults.
void read_input(SettingsReader& settings, InputSpec& input);

/// Where a framework's users expect the background in a list of labels.
enum class BackgroundLabel { kUnspoken, kFirst, kLeftOut };

/// One for each of `classes` ids.
std::vector<std::string> read_labels(SettingsReader& settings, BackgroundLabel background,
                                     int64_t classes);

/// Replaces the names and the skeleton in `details` with any that the settings have.
void read_keypoint_names(SettingsReader& settings, DetailSpec& details);

/// The IoU of a last NMS, if one is asked for.
std::optional<float> read_nms_across_classes(SettingsReader& settings);

/// For --strict. `architecture` is the builder whose defaults the user could take, if there is one.
void refuse_assumptions(const Settings& settings, const std::string& architecture);

}  // namespace boxcar
