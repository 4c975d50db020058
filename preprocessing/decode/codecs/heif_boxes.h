#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace boxcar {

/// Whether the file's first box names any of `brands`, which are of four letters.
bool has_heif_brand(std::string_view file, std::initializer_list<const char*> brands);

/// A copy in which no alpha, depth, gain map, thumbnail or metadata is tied to an image. Boxcar
/// uses none of them, and libheif before 1.18 refuses a file where two images share one.
std::string without_side_references(std::string_view file);

}  // namespace boxcar
