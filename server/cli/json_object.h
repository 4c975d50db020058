#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/datum.h"
#include "engine/base/text.h"
#include "server/pipeline/reply_json.h"

namespace boxcar {

/// Writes a JSON object's members in the order given, with numbers as short as a reply's.
class JsonObject {
 public:
  JsonObject& text(std::string_view key, std::string_view value) {
    return add(key, json_string(value));
  }
  /// A number that is not finite becomes null.
  JsonObject& number(std::string_view key, double value) {
    return add(key, json_number(static_cast<float>(value)));
  }
  JsonObject& integer(std::string_view key, int64_t value) {
    return add(key, std::to_string(value));
  }
  JsonObject& object(std::string_view key, const JsonObject& value) {
    return add(key, value.to_string());
  }
  JsonObject& objects(std::string_view key, const std::vector<JsonObject>& values) {
    std::vector<std::string> items;
    items.reserve(values.size());
    for (const JsonObject& value : values) items.push_back(value.to_string());
    return add(key, cat("[", join(items, ","), "]"));
  }
  JsonObject& datum(std::string_view key, const Datum& value) { return add(key, json_of(value)); }

  std::string to_string() const { return cat("{", join(members_, ","), "}"); }

 private:
  static std::string json_of(const Datum& value);

  JsonObject& add(std::string_view key, const std::string& json) {
    members_.push_back(cat(json_string(key), ":", json));
    return *this;
  }

  std::vector<std::string> members_;
};

}  // namespace boxcar
