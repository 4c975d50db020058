#pragma once

#include <cstddef>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace boxcar {

/// Everything, streamed into one string.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::ostringstream text;
  std::string_view before;
  for (const auto& item : items) {
    text << before << item;
    before = separator;
  }
  return text.str();
}

/// The first `most` items, then "and N more".
std::string join_some(const std::vector<std::string>& items, size_t most = 8);

/// Protobuf and JSON carry no other text.
bool is_utf8(std::string_view text);

/// With U+FFFD in place of each malformed sequence.
std::string valid_utf8(std::string_view text);

// Between UTF-8 and code points. Both fail on what is not valid Unicode.
std::string to_utf8(std::u32string_view code_points);
std::u32string from_utf8(std::string_view text);

/// Someone else's text in single quotes, safe for a log line, a terminal or a status message:
/// control characters and malformed UTF-8 are escaped, and it is cut at `most` bytes.
std::string quote(std::string_view text, size_t most = 200);

/// The candidate that takes the fewest edits to reach, or "" if there are no candidates.
std::string nearest(std::string_view word, const std::vector<std::string>& candidates);

/// "512 B", "1.5 MiB".
std::string format_bytes(size_t bytes);

}  // namespace boxcar
