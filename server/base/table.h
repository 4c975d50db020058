#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace boxcar {

/// Text in aligned columns.
class Table {
 public:
  /// `alignment` has an 'l' or an 'r' for each column.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  /// Every line ends in a newline.
  std::string to_string() const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

/// With exactly this many digits after the point.
std::string fixed(double value, int decimals);

/// Someone else's text, safe for a terminal like quote()'s, but without the quotes.
std::string printable(std::string_view text);

}  // namespace boxcar
