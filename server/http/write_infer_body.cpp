#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "engine/tensor/visit_dtype.h"
#include "server/base/json.h"
#include "server/http/infer_body.h"
#include "server/inference/wire_tensors.h"

namespace boxcar {
namespace {

/// Each of them takes up to 25 bytes of text.
constexpr int64_t kMostJsonElements = int64_t{4} << 20U;
constexpr std::string_view kCloseList = "]}";

/// `object` with one more member, a list that the caller writes and closes. As a Json, a large
/// tensor would take several times its own memory, and longer.
std::string with_open_list(Json object, const char* key) {
  object[key] = Json::array();
  std::string text = json_text(object);
  text.resize(text.size() - kCloseList.size());
  return text;
}

template <class T>
std::string element_json(T value, DType dtype) {
  if constexpr (std::is_same_v<T, float>) return json_number(value);
  if (dtype == DType::kBool) return value != 0 ? "true" : "false";
  if (!std::isfinite(value)) return "null";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
}

void append_elements(const std::string& datatype, int64_t count, const std::string& raw,
                     std::string& text) {
  const auto append = [&](const std::string& element) {
    if (text.back() != '[') text += ',';
    text += element;
  };
  if (datatype == kBytesType) {
    for (const std::string_view element : split_strings(raw, count)) append(json_string(element));
    return;
  }
  const DType dtype = dtype_of(datatype);
  visit_dtype(dtype, [&]<class T>(T value) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(&value, raw.data() + i * sizeof(T), sizeof(T));
      append(element_json(value, dtype));
    }
  });
}

}  // namespace

HttpResponse write_infer_body(const inference::ModelInferResponse& response,
                              const BinaryOutputs& binary) {
  Json head = {{"model_name", response.model_name()}, {"model_version", response.model_version()}};
  if (!response.id().empty()) head["id"] = response.id();
  std::string text = with_open_list(std::move(head), "outputs");
  std::vector<const std::string*> following;
  int64_t in_json = 0;
  for (int i = 0; i < response.outputs_size(); ++i) {
    const auto& output = response.outputs(i);
    const std::string& raw = response.raw_output_contents(i);
    const Shape shape(output.shape().begin(), output.shape().end());
    Json described = {{"name", output.name()}, {"datatype", output.datatype()}, {"shape", shape}};
    if (i > 0) text += ',';
    if (binary.has(output.name())) {
      described["parameters"]["binary_data_size"] = raw.size();
      text += json_text(described);
      following.push_back(&raw);
      continue;
    }
    const int64_t count = element_count(shape);
    if ((in_json += count) > kMostJsonElements) {
      fail(Code::kTooLarge, "the outputs have over ", kMostJsonElements,
           " elements; ask for them with the parameter binary_data_output");
    }
    text += with_open_list(std::move(described), "data");
    append_elements(output.datatype(), count, raw, text);
    text += kCloseList;
  }
  HttpResponse answer{.body = std::move(text.append(kCloseList))};
  if (following.empty()) return answer;
  answer.content_type = "application/octet-stream";
  answer.headers.emplace_back("Inference-Header-Content-Length",
                              std::to_string(answer.body.size()));
  for (const std::string* raw : following) answer.body += *raw;
  return answer;
}

}  // namespace boxcar
