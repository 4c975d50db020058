#include "server/http/message_json.h"

#include <google/protobuf/descriptor.h>
#include <nlohmann/json.hpp>

#include "engine/base/error.h"

namespace boxcar {
namespace {

using google::protobuf::Message;
using Field = google::protobuf::FieldDescriptor;
using nlohmann::json;

constexpr int kMaxDepth = 32;
/// A list, an object or a string takes up to a hundred bytes once parsed, and two in the text.
constexpr int kMaxContainers = 1'000'000;

json object_of(const Message& message);

/// `index` is -1 for a field that is not repeated.
json value_of(const Message& message, const Field* field, int index) {
  const google::protobuf::Reflection& get = *message.GetReflection();
  const bool one = index < 0;
  switch (field->cpp_type()) {
    case Field::CPPTYPE_BOOL:
      return get.GetBool(message, field);
    case Field::CPPTYPE_INT32:
      return get.GetInt32(message, field);
    case Field::CPPTYPE_UINT32:
      return get.GetUInt32(message, field);
    case Field::CPPTYPE_UINT64:
      return get.GetUInt64(message, field);
    case Field::CPPTYPE_ENUM:
      return get.GetEnum(message, field)->name();
    case Field::CPPTYPE_INT64:
      return one ? get.GetInt64(message, field) : get.GetRepeatedInt64(message, field, index);
    case Field::CPPTYPE_STRING:
      return one ? get.GetString(message, field) : get.GetRepeatedString(message, field, index);
    case Field::CPPTYPE_MESSAGE:
      return object_of(one ? get.GetMessage(message, field)
                           : get.GetRepeatedMessage(message, field, index));
    default:
      fail(Code::kInternal, "no JSON for the field ", field->full_name());
  }
}

json object_of(const Message& message) {
  json object = json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field* field = message.GetDescriptor()->field(i);
    if (!field->is_repeated()) {
      if (field->containing_oneof() == nullptr ||
          message.GetReflection()->HasField(message, field)) {
        object[field->name()] = value_of(message, field, -1);
      }
      continue;
    }
    json& all = object[field->name()] = field->is_map() ? json::object() : json::array();
    for (int index = 0; index < message.GetReflection()->FieldSize(message, field); ++index) {
      json item = value_of(message, field, index);
      (field->is_map() ? all[item["key"].get<std::string>()] = item["value"]
                       : all.emplace_back(item));
    }
  }
  return object;
}

std::string dump(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

/// The library has no limits of its own, and its hook for them takes quadratic time.
void check_shape(std::string_view text, size_t most_values) {
  size_t commas = 0;
  int depth = 0;
  int containers = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (in_string) {
      if (letter == '\\') ++at;
      in_string = letter != '"';
    } else if (letter == ',') {
      if (++commas >= most_values)
        fail(Code::kTooLarge, "the JSON has over ", most_values, " values");
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if (letter == '[' || letter == '{' || letter == '"') {
      in_string = letter == '"';
      if (!in_string && ++depth > kMaxDepth)
        fail(Code::kTooLarge, "the JSON is nested over ", kMaxDepth, " deep");
      if (++containers > kMaxContainers) {
        fail(Code::kTooLarge, "the JSON has over ", kMaxContainers,
             " lists, objects and strings; send each tensor as one flat list, or as binary data");
      }
    }
  }
}

}  // namespace

std::string to_json(const Message& message) { return dump(object_of(message)); }

std::string field_json(const Message& message, const char* name) {
  return dump(object_of(message)[name]);
}

std::string settings_json(const Message& message) {
  json settings = object_of(message)["settings"];
  for (json& value : settings) value = json(value.front());
  return dump(settings);
}

json parse_json_object(std::string_view text, size_t most_values) {
  check_shape(text, most_values);
  try {
    json object = json::parse(text);
    require(object.is_object(), "the body is not a JSON object");
    return object;
  } catch (const json::exception& error) {
    const std::string_view message = error.what();  // After "[json.exception.NAME] ".
    fail(Code::kInvalidArgument,
         "the body is not valid JSON: ", quote(message.substr(message.find(' ') + 1)));
  }
}

SmallBody parse_small_body(std::string_view text) {
  if (text.empty()) return {};
  json object = parse_json_object(text);
  SmallBody body{.empty = object.empty(), .ready = object["ready"] == true};
  for (const auto& parameter : object["parameters"].items())
    body.parameters.push_back(parameter.key());
  for (const json& level : object["trace_level"]) {
    body.trace_levels.push_back(level.is_string() ? level.get<std::string>() : dump(level));
  }
  return body;
}

}  // namespace boxcar
