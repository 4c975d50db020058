#pragma once

#include <string>

namespace boxcar {

/// A decoder's error with no part of the camera's URL. Watchers are not to learn where a camera is,
/// and some cameras take their password in the path.
std::string without_url(std::string message, const std::string& url);

}  // namespace boxcar
