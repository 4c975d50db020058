#pragma once

#include <string>
#include <string_view>

namespace boxcar {

/// Where DeepStack's clients put their key.
inline constexpr std::string_view kKeyField = "api_key";

/// The key in a form, multipart or URL-encoded, or "" if there is none before the end of `body` or
/// its first fault. Never throws.
std::string key_in_form(std::string_view content_type, std::string_view body);

}  // namespace boxcar
