#include "server/cli/flags.h"

#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

template <class Integer>
Flag make_integer_flag(std::string name, Integer& target, Integer least, Integer most,
                       std::string help) {
  return {std::move(name), "N", std::move(help), target == 0 ? "" : std::to_string(target),
          [&target, least, most](const std::string& text) {
            target = static_cast<Integer>(parse_integer(text, least, most));
          }};
}

}  // namespace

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
