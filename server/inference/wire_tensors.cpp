#include "server/inference/wire_tensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

static_assert(std::endian::native == std::endian::little, "raw tensors are little-endian");

constexpr int kMostAxes = 16;
constexpr std::array<std::pair<DType, const char*>, 6> kDatatypes = {{{DType::kF32, "FP32"},
                                                                      {DType::kF64, "FP64"},
                                                                      {DType::kI32, "INT32"},
                                                                      {DType::kI64, "INT64"},
                                                                      {DType::kU8, "UINT8"},
                                                                      {DType::kBool, "BOOL"}}};

template <class T, class Values>
std::string raw_of(const Values& values) {
  std::string raw(sizeof(T) * values.size(), 0);
  char* next = raw.data();
  for (const auto value : values) {
    const auto element = static_cast<T>(value);
    if constexpr (sizeof(T) < sizeof(value)) require(element == value, value, " is not a UINT8");
    next = std::copy_n(reinterpret_cast<const char*>(&element), sizeof(T), next);
  }
  return raw;
}

std::string raw_of(const inference::InferTensorContents& contents, DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return raw_of<float>(contents.fp32_contents());
    case DType::kF64:
      return raw_of<double>(contents.fp64_contents());
    case DType::kI32:
      return raw_of<int32_t>(contents.int_contents());
    case DType::kI64:
      return raw_of<int64_t>(contents.int64_contents());
    case DType::kU8:
      return raw_of<uint8_t>(contents.uint_contents());
    case DType::kBool:
      break;
  }
  return raw_of<uint8_t>(contents.bool_contents());
}

}  // namespace

const char* datatype_of(DType dtype) {
  return std::ranges::find(kDatatypes, dtype, &std::pair<DType, const char*>::first)->second;
}

DType dtype_of(std::string_view datatype) {
  for (const auto& [dtype, name] : kDatatypes) {
    if (datatype == name) return dtype;
  }
  fail(Code::kInvalidArgument, "the model does not take the datatype ", quote(datatype),
       "; its metadata lists those that it does");
}

WireInput::WireInput(inference::ModelInferRequest& request, int index)
    : input_(*request.mutable_inputs(index)) {
  if (input_.parameters().count("shared_memory_region") > 0) {
    fail(Code::kUnsupported, "there is no shared memory; send the data in the request");
  }
  require(input_.shape_size() <= kMostAxes, "it has ", input_.shape_size(),
          " axes, and the most is ", kMostAxes);
  shape_.assign(input_.shape().begin(), input_.shape().end());
  element_count(shape_);
  if (request.raw_input_contents_size() == 0) return;
  require(request.raw_input_contents_size() == request.inputs_size() &&
              input_.contents().ByteSizeLong() == 0,
          "give either one raw_input_contents for each input, or `contents` in each");
  raw_ = request.mutable_raw_input_contents(index);
}

std::string WireInput::take_raw() {
  const TensorType type{dtype_of(datatype()), shape_};
  std::string raw = raw_ != nullptr ? std::move(*raw_) : raw_of(input_.contents(), type.dtype);
  require(raw.size() == type.bytes(), datatype(), to_string(shape_), " has ", type.elements(),
          " elements in ", type.bytes(), " bytes, but the data has ", raw.size(), " bytes");
  return raw;
}

std::vector<std::string> WireInput::take_strings() {
  const int64_t count = element_count(shape_);
  std::vector<std::string> strings;
  if (raw_ != nullptr) {
    for (const std::string_view element : split_strings(*raw_, count))
      strings.emplace_back(element);
    std::string().swap(*raw_);
    return strings;
  }
  auto& elements = *input_.mutable_contents()->mutable_bytes_contents();
  require(elements.size() == count, "its shape has ", count, " elements, and bytes_contents has ",
          elements.size());
  for (std::string& element : elements) strings.push_back(std::move(element));
  return strings;
}

Tensor WireInput::take_tensor() {
  const std::string raw = take_raw();
  Tensor tensor({dtype_of(datatype()), shape_});
  std::copy(raw.begin(), raw.end(), tensor.as<char>());
  if (tensor.type.dtype == DType::kBool) {
    for (uint8_t& value : tensor.values<uint8_t>()) value = value != 0 ? 1 : 0;
  }
  return tensor;
}

void append_string(std::string_view element, std::string& raw) {
  const auto length = static_cast<uint32_t>(element.size());
  raw.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(element);
}

std::vector<std::string_view> split_strings(std::string_view raw, int64_t count) {
  std::vector<std::string_view> elements;
  uint32_t length = 0;
  while (std::ssize(elements) < count && raw.size() >= sizeof(length)) {
    std::memcpy(&length, raw.data(), sizeof(length));
    if (length > raw.size() - sizeof(length)) break;
    elements.push_back(raw.substr(sizeof(length), length));
    raw.remove_prefix(sizeof(length) + length);
  }
  require(std::ssize(elements) == count && raw.empty(), "the data is not the ", count,
          " elements that the shape has; put each one's length before it, in four little-endian "
          "bytes");
  return elements;
}

}  // namespace boxcar
