#pragma once

#include <string_view>

#include "engine/base/datum.h"

namespace boxcar {

/// What Python prints for a list or a dictionary of strings and numbers. All become strings.
Datum parse_python_names(std::string_view text);

}  // namespace boxcar
