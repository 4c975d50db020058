#pragma once

#include <string>
#include <string_view>

namespace boxcar {

/// Whether the file's brands say that it has an HDR gain map, as photos from iOS 18 on do.
bool has_gain_map(std::string_view file);

/// A copy in which no alpha, depth, gain map, thumbnail or metadata is tied to an image. Boxcar
/// uses none of them, and libheif before 1.18 refuses a file where two images share one.
std::string without_side_references(std::string_view file);

}  // namespace boxcar
