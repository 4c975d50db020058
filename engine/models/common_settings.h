#pragma once

#include <string>
#include <vector>

#include "engine/models/settings_reader.h"

// The settings that models of every family have.

namespace boxcar {

void refuse_foreign_settings(const Settings& settings, Family family);

/// The sizes in `input` are the model's defaults.
void read_input(SettingsReader& settings, InputSpec& input);

/// One for each of `classes` ids.
std::vector<std::string> read_labels(SettingsReader& settings, Family family, int64_t classes);

/// For --strict. `architecture` is the builder whose defaults the user could take, if there is one.
void refuse_assumptions(const Settings& settings, const std::string& architecture);

}  // namespace boxcar
