#include "server/base/parsing.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>

#include "engine/base/ascii.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

/// A finite number times the unit that follows it, if that is one of `units`.
std::optional<double> parse_quantity(std::string_view text,
                                     const std::map<std::string, double>& units) {
  double number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ec != std::errc() || !std::isfinite(number)) return std::nullopt;
  text.remove_prefix(parsed.ptr - text.data());
  if (text.starts_with(' ')) text.remove_prefix(1);
  const auto unit = units.find(lower_case(text));
  if (unit == units.end()) return std::nullopt;
  return number * unit->second;
}

}  // namespace

std::vector<std::string_view> split_all(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    pieces.push_back(text.substr(0, end));
  }
  return pieces;
}

bool parse_switch(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "1" || word == "yes" || word == "on") return true;
  require(word == "false" || word == "0" || word == "no" || word == "off",
          "expected true or false, got ", quote(text));
  return false;
}

int64_t parse_integer(std::string_view text, int64_t least, int64_t most) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  require(parsed.ec == std::errc() && parsed.ptr == end && value >= least && value <= most,
          "expected a whole number from ", least, " to ", most, ", got ", quote(text));
  return value;
}

double parse_number(std::string_view text, double least, double most) {
  const auto value = parse_quantity(text, {{"", 1}});
  require(value && *value >= least && *value <= most, "expected a number from ", least, " to ",
          most, ", got ", quote(text));
  return *value;
}

size_t parse_bytes(std::string_view text) {
  std::map<std::string, double> units = {{"", 1}, {"b", 1}};
  int power = 0;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    ++power;
    units[prefix] = units[prefix + "b"] = std::pow(1000, power);
    units[prefix + "i"] = units[prefix + "ib"] = std::pow(1024, power);
  }
  const auto bytes = parse_quantity(text, units);
  require(bytes && *bytes >= 1 && *bytes <= 1e18, "expected a size such as 64MiB or 2GB, got ",
          quote(text));
  return static_cast<size_t>(*bytes);
}

Seconds parse_duration(std::string_view text) {
  const auto seconds =
      parse_quantity(text, {{"", 1}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}});
  require(seconds && *seconds >= 0 && *seconds <= 1e9, "expected a time such as 20ms or 30s, got ",
          quote(text));
  return Seconds(*seconds);
}

}  // namespace boxcar
