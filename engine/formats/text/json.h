#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>

#include "engine/base/datum.h"

namespace boxcar {

inline constexpr size_t kMaxJsonBytes = size_t{16} << 20U;

Datum parse_json(std::string_view text);

/// A file that holds one JSON object. Errors name the path.
Datum read_json_file(const std::filesystem::path& path);

/// A mapping's value, or null if the key is missing or its value is null.
const Datum* find_set(const Datum& map, std::string_view key);

/// A mapping's flag, or `otherwise` where find_set() has none. An error names the key.
bool flag_or(const Datum& map, std::string_view key, bool otherwise);

}  // namespace boxcar
