#include "server/base/table.h"

#include <algorithm>
#include <iomanip>

#include "engine/base/text.h"

namespace boxcar {
namespace {

/// Counts UTF-8's characters rather than its bytes.
size_t width_of(const std::string& text) { return from_utf8(valid_utf8(text)).size(); }

}  // namespace

std::string Table::to_string() const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), width_of(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - width_of(row[i]), ' ');
      line += alignment_[i] == 'r' ? gap + row[i] : row[i] + gap;
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line;
    text += '\n';
  }
  return text;
}

std::string fixed(double value, int decimals) {
  return cat(std::fixed, std::setprecision(decimals), value);
}

std::string printable(std::string_view text) {
  const std::string quoted = quote(text, text.size());
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace boxcar
