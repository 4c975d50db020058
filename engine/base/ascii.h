#pragma once

#include <string>
#include <string_view>

namespace boxcar {

std::string lower_case(std::string_view text);

/// Whether it has no space, no control character and nothing beyond ASCII.
bool is_visible_ascii(std::string_view text);

/// Whether it is `digits` hexadecimal digits in lower case.
bool is_hex(std::string_view text, size_t digits);

/// Without the mark that Windows's editors put at the start of UTF-8.
std::string_view without_byte_order_mark(std::string_view text);

}  // namespace boxcar
