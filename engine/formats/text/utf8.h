#pragma once

#include <string_view>

namespace boxcar {

/// Names and labels end up in protobuf and JSON replies, which carry nothing else.
bool is_utf8(std::string_view text);

}  // namespace boxcar
