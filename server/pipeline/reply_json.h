#pragma once

#include <string>
#include <string_view>

#include "server/base/json_text.h"
#include "server/pipeline/request.h"

namespace boxcar {

/// One line, without its newline: `source`, `width`, `height` and `detections`, or for a reply
/// that failed, `source` and `error`.
std::string reply_json(std::string_view source, const Reply& reply);

}  // namespace boxcar
