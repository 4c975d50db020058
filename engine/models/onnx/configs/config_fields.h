#pragma once

#include <string_view>

#include "engine/base/datum.h"

// For the configs that list a framework's preprocessing steps beside a graph.

namespace boxcar {

/// Fails if it is missing or null.
const Datum& field_of(const Datum& map, std::string_view key);
bool flag_of(const Datum& map, std::string_view key, bool otherwise);

/// Unless it `holds`, refuses the config for `what` it asks.
void follow_only(bool holds, const char* what);

}  // namespace boxcar
