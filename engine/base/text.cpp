#include "engine/base/text.h"

#include <utf8.h>

#include <algorithm>
#include <array>
#include <iomanip>
#include <limits>
#include <numeric>

#include "engine/base/error.h"

namespace boxcar {
namespace {

/// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t printable_length(std::string_view text) {
  const std::string_view first = text.substr(0, 4);
  const auto valid_end = utf8::find_invalid(first.begin(), first.end());
  auto end = first.begin();
  if (end == valid_end) return 0;
  const char32_t code = utf8::next(end, valid_end);
  const bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  return is_control ? 0 : end - first.begin();
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string join_some(const std::vector<std::string>& items, size_t most) {
  if (items.size() <= most) return join(items);
  const std::vector<std::string> first(items.begin(), items.begin() + static_cast<long>(most));
  return cat(join(first), " and ", items.size() - most, " more");
}

bool is_utf8(std::string_view text) { return utf8::is_valid(text); }

std::string valid_utf8(std::string_view text) { return utf8::replace_invalid(text); }

std::string to_utf8(std::u32string_view code_points) {
  try {
    return utf8::utf32to8(code_points);
  } catch (const utf8::exception&) {
    fail(Code::kInvalidArgument, "its text is not valid Unicode");
  }
}

std::u32string from_utf8(std::string_view text) {
  require(is_utf8(text), "its text is not valid UTF-8");
  return utf8::utf8to32(text);
}

std::string quote(std::string_view text, size_t most) {
  std::string quoted = "'";
  size_t at = 0;
  while (at < text.size() && at < most) {
    if (const size_t length = printable_length(text.substr(at))) {
      quoted += text.substr(at, length);
      at += length;
    } else {
      const auto byte = static_cast<unsigned char>(text[at++]);
      quoted += {'\\', 'x', "0123456789abcdef"[byte >> 4U], "0123456789abcdef"[byte & 15U]};
    }
  }
  return quoted + (at < text.size() ? "...'" : "'");
}

std::string nearest(std::string_view word, const std::vector<std::string>& candidates) {
  word = word.substr(0, 100);  // The cost is quadratic, and the word may be anyone's.
  std::string best;
  size_t fewest = std::numeric_limits<size_t>::max();
  for (const std::string& candidate : candidates) {
    const size_t edits = edit_distance(word, candidate);
    if (edits < fewest) {
      fewest = edits;
      best = candidate;
    }
  }
  return best;
}

std::string format_bytes(size_t bytes) {
  if (bytes < 1024) return cat(bytes, " B");
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return cat(std::fixed, std::setprecision(1), amount, ' ', kUnits[unit]);
}

}  // namespace boxcar
