#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/datum.h"
#include "engine/batching/clock.h"

namespace boxcar {

/// What Boxcar writes. Keys keep their order, and numbers are floats, since as a double 0.98F would
/// be 0.9800000190734863. Only a file that builds one includes <nlohmann/json.hpp>.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t,
                                  uint64_t, float>;

// These give one line. Malformed UTF-8 becomes U+FFFD, and a number that is not finite, null.

std::string json_text(const Json& value);
/// With all of a double's digits.
std::string datum_json(const Datum& value);
/// One value, for where there are too many to hold as a Json.
std::string json_string(std::string_view text);
std::string json_number(float value);

inline float in_milliseconds(Seconds time) {
  return std::chrono::duration<float, std::milli>(time).count();
}

}  // namespace boxcar
