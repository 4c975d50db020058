#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <google/protobuf/stubs/strutil.h>
#include <nlohmann/json.hpp>

#include "engine/tensor/visit_dtype.h"
#include "server/base/parsing.h"
#include "server/http/infer_body.h"
#include "server/http/message_json.h"
#include "server/inference/infer_format.h"
#include "server/inference/parameters.h"
#include "server/inference/wire_tensors.h"

namespace boxcar {
namespace {

using nlohmann::json;
using Input = inference::ModelInferRequest::InferInputTensor;

constexpr size_t kMostEntries = 1000;

/// Null if it is missing or null.
const json* find(const json& object, const char* key, json::value_t kind) {
  require(object.is_object(), "expected an object, got ", object.type_name());
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return nullptr;
  require(found->type() == kind, key, ": expected ", json(kind).type_name(), ", got ",
          found->type_name());
  return &*found;
}

const json& need(const json& object, const char* key, json::value_t kind) {
  const json* found = find(object, key, kind);
  require(found != nullptr, key, " is missing");
  require(found->size() <= kMostEntries || key == std::string_view("data"), key, " has over ",
          kMostEntries, " entries");
  return *found;
}

/// A misspelt "parameters", or an option beside it, would be lost.
void check_request_keys(const json& request) {
  for (const auto& item : request.items()) {
    const std::string& key = item.key();
    // KServe's client repeats what the path says.
    require(key == "id" || key == "parameters" || key == "inputs" || key == "outputs" ||
                key == "model_name" || key == "model_version",
            "a request has no ", quote(key),
            "; it has id, inputs, outputs and parameters, which holds the options");
  }
}

void read_parameter_map(const json& owner, Parameters& parameters) {
  if (find(owner, "parameters", json::value_t::object) == nullptr) return;
  for (const auto& [name, value] : need(owner, "parameters", json::value_t::object).items()) {
    if (value.is_null()) continue;
    require(value.is_primitive(), "the parameter ", quote(name),
            " is not a string, a number or a boolean");
    parameters[name].set_string_param(value.is_string() ? value.get<std::string>() : value.dump());
  }
}

template <class Visit>
void for_each_element(const json& data, const Visit& visit) {
  if (!data.is_array()) return visit(data);
  for (const json& item : data) for_each_element(item, visit);
}

template <class T>
bool fits(const json& value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value.is_number() &&
           std::abs(value.get<double>()) <= std::numeric_limits<T>::max() * (1 + 1e-8);
  } else {
    return value.is_number_unsigned()
               ? std::in_range<T>(value.get<uint64_t>())
               : value.is_number_integer() && std::in_range<T>(value.get<int64_t>());
  }
}

/// JSON cannot hold a file's bytes, so each is in base64: a string, or {"b64": STRING}.
std::string files_in(const json& data) {
  std::string raw;
  for_each_element(data, [&](const json& element) {
    const json& text = element.is_object() ? need(element, "b64", json::value_t::string) : element;
    std::string file;
    require(text.is_string() &&
                google::protobuf::Base64Unescape(text.get_ref<const std::string&>(), &file),
            "expected each image file in base64");
    append_string(file, raw);
  });
  return raw;
}

std::string numbers_in(const json& data, const std::string& datatype) {
  const DType dtype = dtype_of(datatype);
  std::string raw;
  visit_dtype(dtype, [&]<class T>(T) {
    for_each_element(data, [&](const json& element) {
      if (dtype == DType::kBool ? !element.is_boolean() : !fits<T>(element)) {
        fail(Code::kInvalidArgument, quote(element.dump(), 40), " is not a value of ", datatype);
      }
      const T value = element.is_boolean() ? static_cast<T>(element.get<bool>()) : element.get<T>();
      raw.append(reinterpret_cast<const char*>(&value), sizeof(value));
    });
  });
  return raw;
}

/// Takes its data from the start of `binary` if it says so.
std::string read_input(const json& described, std::string_view& binary, Input& input) {
  input.set_datatype(need(described, "datatype", json::value_t::string).get<std::string>());
  for (const json& extent : need(described, "shape", json::value_t::array)) {
    require(fits<int64_t>(extent), "shape: expected whole numbers");
    input.add_shape(extent.get<int64_t>());
  }
  read_parameter_map(described, *input.mutable_parameters());
  if (input.parameters().count("shared_memory_region") > 0) return "";
  if (const auto size = find_parameter(input.parameters(), "binary_data_size")) {
    const auto bytes =
        with_context("binary_data_size, against the bytes that are left after the JSON",
                     [&] { return parse_integer(*size, 0, std::ssize(binary)); });
    return std::string(std::exchange(binary, binary.substr(bytes)).substr(0, bytes));
  }
  const json& data = need(described, "data", json::value_t::array);
  return input.datatype() == kBytesType ? files_in(data) : numbers_in(data, input.datatype());
}

void read_outputs(const json& request, InferBody& body) {
  body.binary.by_default = is_switched_on(body.message.parameters(), "binary_data_output");
  if (find(request, "outputs", json::value_t::array) == nullptr) return;
  for (const json& described : need(request, "outputs", json::value_t::array)) {
    auto& output = *body.message.add_outputs();
    output.set_name(need(described, "name", json::value_t::string).get<std::string>());
    read_parameter_map(described, *output.mutable_parameters());
    if (output.parameters().count("binary_data") == 0) continue;
    body.binary.by_name[output.name()] = is_switched_on(output.parameters(), "binary_data");
  }
}

InferBody read_bare_tensor(std::string bytes, const Model& model) {
  const std::vector<WirePort> ports = format_of(model).inputs(model);
  require(ports.size() == 1 && std::ranges::count(ports[0].shape, kAny) <= 1,
          "a bare tensor is for a model with one input and at most one free axis; describe the "
          "inputs in JSON");
  InferBody body{.binary = {.by_default = true}};
  Shape shape = ports[0].shape;
  const auto free_axis = std::ranges::find(shape, kAny);
  if (free_axis != shape.end()) *free_axis = 1;
  if (ports[0].datatype == kBytesType) {
    append_string(bytes, *body.message.add_raw_input_contents());
  } else {
    const size_t each = TensorType{dtype_of(ports[0].datatype), shape}.bytes();
    if (free_axis != shape.end() && each > 0)
      *free_axis = static_cast<int64_t>(bytes.size() / each);
    body.message.add_raw_input_contents(std::move(bytes));
  }
  Input& input = *body.message.add_inputs();
  input.set_name(ports[0].name);
  input.set_datatype(ports[0].datatype);
  input.mutable_shape()->Add(shape.begin(), shape.end());
  return body;
}

}  // namespace

InferBody read_infer_body(std::string bytes, std::optional<size_t> json_bytes, const Model& model) {
  if (json_bytes == 0) return read_bare_tensor(std::move(bytes), model);
  require(json_bytes <= bytes.size(), "Inference-Header-Content-Length is more than the body's ",
          bytes.size(), " bytes");
  const size_t split = json_bytes.value_or(bytes.size());
  const json request = parse_json_object(std::string_view(bytes).substr(0, split));
  std::string_view binary = std::string_view(bytes).substr(split);

  InferBody body;
  if (const json* id = find(request, "id", json::value_t::string))
    body.message.set_id(id->get<std::string>());
  read_parameter_map(request, *body.message.mutable_parameters());
  for (const json& described : need(request, "inputs", json::value_t::array)) {
    Input& input = *body.message.add_inputs();
    input.set_name(with_context("inputs", [&] {
      return need(described, "name", json::value_t::string).get<std::string>();
    }));
    body.message.add_raw_input_contents(with_context(
        "input " + quote(input.name()), [&] { return read_input(described, binary, input); }));
  }
  check_request_keys(request);
  require(binary.empty(), "the body has ", binary.size(),
          " bytes that no input's binary_data_size takes");
  with_context("outputs", [&] { read_outputs(request, body); });
  return body;
}

}  // namespace boxcar
