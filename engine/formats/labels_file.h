#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace boxcar {

inline constexpr const char* kLabelsTxt = "labels.txt";

/// A name on each line, in the order of the ids. Errors name the path.
std::vector<std::string> read_labels_file(const std::filesystem::path& path);

}  // namespace boxcar
