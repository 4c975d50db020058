#pragma once

#include <string>
#include <string_view>

#include "server/base/json.h"
#include "server/pipeline/request.h"

namespace boxcar {

/// `source`, `width`, `height` and `detections`, or for a reply that failed, `source` and `error`.
Json reply_object(std::string_view source, const Reply& reply);

/// The same as one line, without its newline.
std::string reply_json(std::string_view source, const Reply& reply);

}  // namespace boxcar
