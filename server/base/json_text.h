#pragma once

#include <string>
#include <string_view>

#include "engine/batching/clock.h"

namespace boxcar {

/// Any bytes as a JSON string, quotes included. Malformed UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);

/// The shortest digits that read back as the same float; null if it is not finite.
std::string json_number(float value);

std::string json_milliseconds(Seconds time);

}  // namespace boxcar
