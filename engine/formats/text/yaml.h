#pragma once

#include <string>

#include "engine/base/datum.h"

namespace boxcar {

/// One YAML document, or null for none. A scalar keeps its text whatever type it is taken for, so
/// that `yes` and `007` can be labels. Errors name the line.
Datum parse_yaml(const std::string& text);

}  // namespace boxcar
