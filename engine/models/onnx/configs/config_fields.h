#pragma once

#include <string_view>

#include "engine/base/datum.h"
#include "engine/models/settings/settings.h"

// For the configs that list a framework's preprocessing steps beside a graph.

namespace boxcar {

/// Fails if it is missing or null.
const Datum& field_of(const Datum& map, std::string_view key);
/// The settings of an image as it is read, before any of the config's steps.
void set_untouched_pixels(const char* channel_order, Settings& settings);

/// Unless it `holds`, refuses the config for `what` it asks.
void follow_only(bool holds, const char* what);

}  // namespace boxcar
