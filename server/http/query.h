#pragma once

#include <string>
#include <string_view>

#include "server/cameras/cameras.h"
#include "server/pipeline/request.h"

namespace boxcar {

/// Undoes a URL's %XX escapes, and fails on a malformed one.
std::string percent_decode(std::string_view text);

/// A request with the options of `query`, the part of a URL after its "?". Fails on a parameter
/// that is unknown or wrong.
Request parse_detect_query(std::string_view query);

/// Likewise, for a camera's events.
WatchOptions parse_watch_query(std::string_view query);

}  // namespace boxcar
