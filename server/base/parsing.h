#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/batching/clock.h"

namespace boxcar {

/// Every piece, the empty ones too.
std::vector<std::string_view> split_all(std::string_view text, char separator);

// Each parser fails with "expected X, got Y", for the caller to add the flag's or the key's name
// to.
bool parse_switch(std::string_view text);
int64_t parse_integer(std::string_view text, int64_t least, int64_t most);
double parse_number(std::string_view text, double least, double most);
/// Such as 1048576, 512KiB, 64MB or 2G. Without an "i" a unit is a power of 1000.
size_t parse_bytes(std::string_view text);
/// Such as 30, 1.5s, 20ms or 2m. A bare number is seconds.
Seconds parse_duration(std::string_view text);

}  // namespace boxcar
