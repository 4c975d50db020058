#include "server/base/json.h"

#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

namespace boxcar {
namespace {

using nlohmann::ordered_json;

template <class Value>
std::string dump(const Value& value) {
  return value.dump(-1, ' ', false, Value::error_handler_t::replace);
}

ordered_json from_datum(const Datum& value) {
  switch (value.kind()) {
    case Datum::Kind::kNull:
      return nullptr;
    case Datum::Kind::kBool:
      return value.as_bool();
    case Datum::Kind::kNumber: {
      const double number = value.as_number();
      if (number != std::floor(number) || std::abs(number) > 0x1p53) return number;
      return static_cast<int64_t>(number);
    }
    case Datum::Kind::kString:
      return value.as_string();
    case Datum::Kind::kList: {
      ordered_json list = ordered_json::array();
      for (const Datum& item : value.as_list()) list.push_back(from_datum(item));
      return list;
    }
    case Datum::Kind::kMap:
      break;
  }
  ordered_json object = ordered_json::object();
  for (const std::string& key : value.keys()) object[key] = from_datum(*value.find(key));
  return object;
}

}  // namespace

std::string json_text(const Json& value) { return dump(value); }

std::string datum_json(const Datum& value) { return dump(from_datum(value)); }

std::string json_string(std::string_view text) { return dump(Json(text)); }

std::string json_number(float value) {
  if (!std::isfinite(value)) return "null";
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  // Without a point, some parsers would give an integer in one reply and a float in the next.
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

}  // namespace boxcar
