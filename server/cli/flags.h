#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "server/base/parsing.h"

namespace boxcar {

/// A flag or a positional argument, as plain data, so that only one file needs the parser.
struct Flag {
  std::string name;        ///< "--threads", or for a positional argument "MODEL".
  std::string value_name;  ///< Such as "N". A flag without one is a switch.
  std::string help;
  std::string default_text;  ///< For --help.
  /// Takes each value given; a switch gets "true". Fails with an Error on a wrong one.
  std::function<void(const std::string&)> set;
  bool repeats = false;
  bool required = false;

  bool is_positional() const { return !name.starts_with("--"); }
  /// The help, and the default if there is one.
  std::string description() const {
    return default_text.empty() ? help : help + " [" + default_text + "]";
  }
};

// Each of these writes to `target`, which must outlive the flag. What it holds now is the default,
// and --help shows that unless it is zero or empty.
Flag switch_flag(std::string name, bool& target, std::string help);
Flag text_flag(std::string name, std::string value_name, std::string& target, std::string help);
Flag list_flag(std::string name, std::string value_name, std::vector<std::string>& target,
               std::string help);
Flag integer_flag(std::string name, int& target, int least, int most, std::string help);
Flag integer_flag(std::string name, int64_t& target, int64_t least, int64_t most, std::string help);
Flag bytes_flag(std::string name, size_t& target, std::string help);
Flag duration_flag(std::string name, Seconds& target, std::string help);

inline Flag required(Flag flag) {
  flag.required = true;
  return flag;
}

}  // namespace boxcar
