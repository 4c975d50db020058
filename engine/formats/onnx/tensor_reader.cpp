#include "engine/formats/onnx/tensor_reader.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "engine/base/error.h"
#include "engine/formats/stored_tensor.h"

namespace boxcar {
namespace {

using Proto = onnx::TensorProto;

bool is_half(int code) { return code == Proto::FLOAT16 || code == Proto::BFLOAT16; }

template <class Stored, class Field>
std::string bytes_of(const Field& field) {
  const std::vector<Stored> values(field.begin(), field.end());
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Stored)};
}

/// As raw_data would have them.
std::string listed_bytes(const Proto& proto) {
  if (proto.data_type() == Proto::FLOAT) return bytes_of<float>(proto.float_data());
  if (proto.data_type() == Proto::DOUBLE) return bytes_of<double>(proto.double_data());
  if (proto.data_type() == Proto::INT64) return bytes_of<int64_t>(proto.int64_data());
  if (proto.data_type() == Proto::INT32) return bytes_of<int32_t>(proto.int32_data());
  if (is_half(proto.data_type())) return bytes_of<uint16_t>(proto.int32_data());
  return bytes_of<uint8_t>(proto.int32_data());
}

Tensor widened(const std::string& bytes, Encoding encoding, const Shape& shape) {
  const StoredTensor stored{"", encoding, {0, bytes.size()}, 0, {element_count(shape)}, {1}};
  const auto read = [&](const Storage&, std::span<std::byte> into) {
    std::memcpy(into.data(), bytes.data(), into.size());
  };
  return read_tensors({stored}, bytes.size(), read).at("").reshaped(shape);
}

}  // namespace

DType onnx_dtype(int64_t code) {
  switch (code) {
    case Proto::FLOAT:
    case Proto::FLOAT16:
    case Proto::BFLOAT16:
      return DType::kF32;
    case Proto::DOUBLE:
      return DType::kF64;
    case Proto::INT64:
      return DType::kI64;
    case Proto::INT32:
      return DType::kI32;
    case Proto::UINT8:
      return DType::kU8;
    case Proto::BOOL:
      return DType::kBool;
    default:
      const bool named = code > 0 && code <= Proto::BFLOAT16;
      fail(Code::kUnsupported, "tensors of type ",
           named ? Proto::DataType_Name(static_cast<Proto::DataType>(code)) : cat(code));
  }
}

DType constant_dtype(int64_t code) { return code == Proto::INT8 ? DType::kI32 : onnx_dtype(code); }

Tensor TensorReader::read(Proto& proto, DType dtype) {
  const TensorType type{dtype, {proto.dims().begin(), proto.dims().end()}};
  require(type.shape.size() <= kMostAxes, "it has ", type.rank(), " axes");
  const bool half = is_half(proto.data_type());
  const bool signed_bytes = proto.data_type() == Proto::INT8;
  const size_t size = type.bytes() / (half ? 2 : signed_bytes ? 4 : 1);
  std::string bytes;
  if (proto.data_location() == Proto::EXTERNAL) {
    bytes = read_external(proto, size);
  } else if (proto.has_raw_data()) {
    bytes.swap(*proto.mutable_raw_data());
  } else {
    bytes = listed_bytes(proto);
  }
  if (bytes.size() != size) {
    fail(Code::kInvalidArgument, "it has ", bytes.size(), " bytes, but its shape ",
         to_string(type.shape), " needs ", size, "; the file is damaged");
  }
  if (half && size > 0) {
    const bool brain = proto.data_type() == Proto::BFLOAT16;
    return widened(bytes, brain ? Encoding::kBF16 : Encoding::kF16, type.shape);
  }
  Tensor tensor(type);
  if (signed_bytes) {
    std::copy_n(reinterpret_cast<const int8_t*>(bytes.data()), size, tensor.as<int32_t>());
    return tensor;
  }
  std::memcpy(tensor.data, bytes.data(), size);
  if (dtype == DType::kBool) {
    for (uint8_t& flag : tensor.values<uint8_t>()) flag = flag != 0 ? 1 : 0;
  }
  return tensor;
}

std::string TensorReader::read_external(const Proto& proto, uint64_t bytes) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = bytes;
  for (const auto& entry : proto.external_data()) {
    const std::string& text = entry.value();
    if (entry.key() == "location") location = text;
    if (entry.key() != "offset" && entry.key() != "length") continue;
    const char* end = text.data() + text.size();
    const auto parsed =
        std::from_chars(text.data(), end, entry.key() == "offset" ? offset : length);
    require(parsed.ec == std::errc() && parsed.ptr == end, "its ", entry.key(), " is ",
            quote(text));
  }
  require(length == bytes, "its length is ", length, " bytes, but its shape needs ", bytes);

  const std::filesystem::path path = find_data_(location);
  return with_context(quote_path(path), [&] {
    DataFile& data = files_[path];
    if (!data.file) data.file = std::make_unique<InputFile>(path);
    const uint64_t size = data.file->size();
    require(offset <= size && bytes <= size - offset, "the file is cut off; copy it again");
    // Tied weights may share their bytes, but a small file must not fill the memory.
    require((data.taken += bytes) <= 8 * size,
            "the model's tensors overlap in it; export it again");
    std::string contents = data.file->text(offset, bytes);
    require(!data.file->changed(), "the file changed while it was read; load the model again");
    return contents;
  });
}

}  // namespace boxcar
