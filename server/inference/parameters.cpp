#include "server/inference/parameters.h"

#include <array>
#include <charconv>
#include <limits>

#include "server/base/parsing.h"

namespace boxcar {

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
  const auto count = [](const std::string& text) {
    return parse_integer(text, 0, std::numeric_limits<int64_t>::max());
  };
  read("threshold", [&](const std::string& text) {
    request.threshold = static_cast<float>(parse_number(text, 0, 1));
  });
  read("max_detections", [&](const std::string& text) { request.max_detections = count(text); });
  read("priority", [&](const std::string& text) { request.priority = count(text); });
  read("timeout", [&](const std::string& text) {
    const std::chrono::duration<double, std::micro> timeout(count(text));
    if (timeout.count() > 0) request.deadline = after(steady_now(), timeout);
  });
  read("labels", [&](const std::string& text) {
    constexpr size_t kMostBytes = size_t{16} << 10U;  // Each image gets a copy.
    require(text.size() <= kMostBytes, "expected at most ", format_bytes(kMostBytes), "; use ids");
    for (const std::string_view label : split_all(text, ',')) {
      if (!label.empty()) request.labels.emplace_back(label);
    }
  });
}

}  // namespace boxcar
