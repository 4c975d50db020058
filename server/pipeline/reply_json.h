#pragma once

#include <string>
#include <string_view>

#include "server/pipeline/request.h"

namespace boxcar {

/// One line, without its newline: `source`, `width`, `height` and `detections`, or for a reply
/// that failed, `source` and `error`.
std::string reply_json(std::string_view source, const Reply& reply);

/// Any bytes as a JSON string, quotes included. Malformed UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);

/// The shortest digits that read back as the same float; null if it is not finite.
std::string json_number(float value);

}  // namespace boxcar
