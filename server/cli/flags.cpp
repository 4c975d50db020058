#include "server/cli/flags.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::transform(lower.begin(), lower.end(), lower.begin(),
                 [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  return lower;
}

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

template <class Integer>
Flag make_integer_flag(std::string name, Integer& target, Integer least, Integer most,
                       std::string help) {
  return {std::move(name), "N", std::move(help), target == 0 ? "" : std::to_string(target),
          [&target, least, most](const std::string& text) {
            target = static_cast<Integer>(parse_integer(text, least, most));
          }};
}

}  // namespace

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

Flag switch_flag(std::string name, bool& target, std::string help) {
  return {std::move(name), "", std::move(help), "",
          [&target](const std::string& text) { target = parse_switch(text); }};
}

Flag text_flag(std::string name, std::string value_name, std::string& target, std::string help) {
  return {std::move(name), std::move(value_name), std::move(help), target,
          [&target](const std::string& text) { target = text; }};
}

Flag list_flag(std::string name, std::string value_name, std::vector<std::string>& target,
               std::string help) {
  return {.name = std::move(name),
          .value_name = std::move(value_name),
          .help = std::move(help),
          .set = [&target](const std::string& text) { target.push_back(text); },
          .repeats = true};
}

Flag integer_flag(std::string name, int& target, int least, int most, std::string help) {
  return make_integer_flag(std::move(name), target, least, most, std::move(help));
}

Flag integer_flag(std::string name, int64_t& target, int64_t least, int64_t most,
                  std::string help) {
  return make_integer_flag(std::move(name), target, least, most, std::move(help));
}

Flag bytes_flag(std::string name, size_t& target, std::string help) {
  return {std::move(name), "SIZE", std::move(help), target == 0 ? "" : format_bytes(target),
          [&target](const std::string& text) { target = parse_bytes(text); }};
}

Flag duration_flag(std::string name, Seconds& target, std::string help) {
  const double seconds = target.count();
  const std::string shown = seconds < 1 ? cat(seconds * 1000, "ms") : cat(seconds, "s");
  return {std::move(name), "TIME", std::move(help), seconds == 0 ? "" : shown,
          [&target](const std::string& text) { target = parse_duration(text); }};
}

}  // namespace boxcar
