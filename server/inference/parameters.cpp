#include "server/inference/parameters.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "server/base/parsing.h"

namespace boxcar {
namespace {

/// What other servers' clients add by themselves, and what is refused elsewhere with its own cure.
bool is_conventional(const std::string& name) {
  return name.starts_with("triton_") || name.starts_with("shared_memory_") ||
         name == "sequence_id" || name == "sequence_start" || name == "sequence_end" ||
         name == "content_type" || name == "headers";
}

void check_names(const Parameters& parameters, const std::vector<std::string>& known,
                 std::string_view owner) {
  for (const auto& [name, value] : parameters) {
    if (is_conventional(name) || std::ranges::count(known, name) > 0) continue;
    fail(Code::kInvalidArgument, owner, " has no parameter ", quote(name), "; it takes ",
         join(known));
  }
}

}  // namespace

void check_parameter_names(const inference::ModelInferRequest& message,
                           std::vector<std::string> known) {
  const std::vector<std::string> common = request_option_names(RequestOption::Scope::kAnyModel);
  known.insert(known.end(), common.begin(), common.end());
  known.insert(known.end(), {"timeout", "latest_only", "binary_data_output"});
  check_names(message.parameters(), known, "a request to this model");
  for (const auto& input : message.inputs()) {
    check_names(input.parameters(), {"binary_data_size"}, "an input");
  }
  for (const auto& output : message.outputs()) {
    if (output.parameters().count("classification") > 0) continue;  // Refused as unsupported.
    check_names(output.parameters(), {"binary_data"}, "an output");
  }
}

std::optional<std::string> find_parameter(const Parameters& parameters, const std::string& name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return std::nullopt;
  const inference::InferParameter& value = found->second;
  switch (value.parameter_choice_case()) {
    case inference::InferParameter::kBoolParam:
      return value.bool_param() ? "true" : "false";
    case inference::InferParameter::kInt64Param:
      return std::to_string(value.int64_param());
    case inference::InferParameter::kUint64Param:
      return std::to_string(value.uint64_param());
    case inference::InferParameter::kDoubleParam: {
      std::array<char, 32> digits{};
      return std::string(digits.data(),
                         std::to_chars(digits.begin(), digits.end(), value.double_param()).ptr);
    }
    default:
      return value.string_param();
  }
}

bool is_switched_on(const Parameters& parameters, const std::string& name) {
  const auto value = find_parameter(parameters, name);
  return value && with_context("the parameter " + name, [&] { return parse_switch(*value); });
}

void read_parameters(const Parameters& parameters, Request& request) {
  const auto read = [&](const std::string& name, const auto& set) {
    if (const auto value = find_parameter(parameters, name)) {
      with_context("the parameter " + name, [&] { set(*value); });
    }
  };
  for (const RequestOption& option : request_options()) {
    read(option.name, [&](const std::string& text) { option.parse(text, request.options); });
  }
  read("timeout", [&](const std::string& text) {
    const std::chrono::duration<double, std::micro> timeout(
        parse_integer(text, 0, std::numeric_limits<int64_t>::max()));
    if (timeout.count() > 0) request.deadline = after(steady_now(), timeout);
  });
}

}  // namespace boxcar
