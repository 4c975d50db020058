#include "engine/formats/labels_file.h"

#include <algorithm>
#include <sstream>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "engine/formats/input_file.h"

namespace boxcar {
namespace {

constexpr size_t kMaxBytes = size_t{16} << 20U;
constexpr const char* kBlanks = " \t\r\n";

std::string trimmed(std::string text) {
  text.erase(text.find_last_not_of(kBlanks) + 1);
  return text.erase(0, text.find_first_not_of(kBlanks));
}

/// Some tools start every line with its id, as in "0 cat".
std::vector<std::string> without_ids(const std::vector<std::string>& lines) {
  std::vector<std::string> names;
  names.reserve(lines.size());
  for (const std::string& line : lines) {
    const size_t gap = line.find_first_of(kBlanks);
    if (gap == std::string::npos || line.substr(0, gap) != cat(names.size())) return lines;
    names.push_back(trimmed(line.substr(gap)));
  }
  return names;
}

std::vector<std::string> parse_labels(std::string text) {
  require(is_utf8(text) && text.find('\0') == std::string::npos, "save the file as UTF-8");
  text.erase(text.find_last_not_of(kBlanks) + 1);
  require(!text.empty(), "it is empty; write a class's name on each line, or remove the file");
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');  // Old Macs.
  std::vector<std::string> names;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    names.push_back(trimmed(line));
    require(!names.back().empty(), "line ", names.size(), " is empty; give every id a name");
  }
  return without_ids(names);
}

}  // namespace

std::vector<std::string> read_labels_file(const std::filesystem::path& path) {
  const std::string text = read_text_file(path, kMaxBytes);
  return with_context(quote_path(path),
                      [&] { return parse_labels(std::string(without_byte_order_mark(text))); });
}

}  // namespace boxcar
