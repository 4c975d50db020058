#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <google/protobuf/message.h>
#include <nlohmann/json_fwd.hpp>

namespace boxcar {

/// As Triton writes a message: every field under its own name, and 64-bit integers as numbers.
/// protobuf's own JSON has them as strings, which clients do not expect.
std::string to_json(const google::protobuf::Message& message);

/// The same for one of its fields.
std::string field_json(const google::protobuf::Message& message, const char* name);

/// For a message that is one map of settings, whose values each have one field set.
std::string settings_json(const google::protobuf::Message& message);

/// Fails unless it is an object, within the limits on nesting and on the number of values.
nlohmann::json parse_json_object(std::string_view text, size_t most_values = SIZE_MAX);

/// All that any route but /infer reads of its body.
struct SmallBody {
  bool empty = true;
  bool ready = false;
  std::vector<std::string> parameters;  ///< Their names.
  std::vector<std::string> trace_levels;
};

SmallBody parse_small_body(std::string_view text);

}  // namespace boxcar
