#include "server/base/json_text.h"

#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

namespace boxcar {

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// The library would widen a float to a double first, and print 0.98 as 0.9800000190734863.
std::string json_number(float value) {
  if (!std::isfinite(value)) return "null";
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  // Without a point, some parsers would give an integer in one reply and a float in the next.
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

std::string json_milliseconds(Seconds time) {
  return json_number(std::chrono::duration<float, std::milli>(time).count());
}

}  // namespace boxcar
