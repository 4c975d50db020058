#include "engine/formats/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/base/error.h"
#include "engine/formats/text/json.h"

namespace boxcar {
namespace {

constexpr int64_t kMaxIndex = int64_t{1} << 52U;

Encoding encoding_of(const std::string& dtype, bool quantized) {
  if (quantized && dtype == "U8") return Encoding::kU8;
  if (quantized && dtype == "I8") return Encoding::kI8;
  if (quantized && dtype == "I16") return Encoding::kI16;
  if (dtype == "F32") return Encoding::kF32;
  if (dtype == "F16") return Encoding::kF16;
  if (dtype == "BF16") return Encoding::kBF16;
  if (dtype == "F64") return Encoding::kF64;
  if (dtype == "I64") return Encoding::kI64;
  for (const char* integer : {"BOOL", "U8", "I8", "U16", "I16", "U32", "I32", "U64"}) {
    if (dtype == integer) return Encoding::kInteger;
  }
  fail(Code::kUnsupported, "its type is ", quote(dtype),
       "; save the model in float32, float16 or bfloat16");
}

const Datum& field(const Datum& entry, std::string_view key) {
  const Datum* value = entry.find(key);
  require(value != nullptr, "it has no ", key, ", so the file is damaged");
  return *value;
}

StoredTensor describe(const std::string& name, const Datum& entry, uint64_t data_start,
                      bool quantized) {
  StoredTensor stored{name, encoding_of(field(entry, "dtype").as_string(), quantized)};
  for (const Datum& size : field(entry, "shape").as_list()) {
    stored.shape.push_back(size.as_int(0, kMaxIndex));
  }
  const auto elements = static_cast<uint64_t>(element_count(stored.shape));
  stored.strides = elements == 0 ? stored.shape : TensorType{DType::kF32, stored.shape}.strides();

  const std::vector<Datum>& range = field(entry, "data_offsets").as_list();
  require(range.size() == 2, "its data_offsets are damaged");
  const int64_t begin = range[0].as_int(0, kMaxIndex);
  stored.storage = {data_start + begin,
                    static_cast<uint64_t>(range[1].as_int(begin, kMaxIndex) - begin)};
  require(stored.encoding == Encoding::kInteger ||
              stored.storage.bytes == elements * size_of(stored.encoding),
          "its shape does not fit its data, so the file is damaged");
  return stored;
}

/// The format has no checksum, but its tensors lie end to end and fill the file.
void check_layout(std::vector<StoredTensor>& stored, uint64_t data_start, uint64_t file_size) {
  std::sort(stored.begin(), stored.end(), [](const StoredTensor& a, const StoredTensor& b) {
    return std::pair(a.storage.position, a.storage.bytes) <
           std::pair(b.storage.position, b.storage.bytes);
  });
  uint64_t end = data_start;
  for (const StoredTensor& one : stored) {
    require(one.storage.position == end, "its tensors overlap or leave gaps, so it is damaged");
    end += one.storage.bytes;
  }
  require(end == file_size, end > file_size ? "the file is cut off" : "the file is too long",
          ": it has ", file_size, " bytes and should have ", end, "; copy or download it again");
}

}  // namespace

SafetensorsIndex::SafetensorsIndex(const InputFile& file) {
  uint64_t header_size = 0;
  file.read(0, std::as_writable_bytes(std::span(&header_size, 1)));
  require(header_size <= file.size() - sizeof header_size,
          "the file is cut off; copy or download it again");
  if (header_size > kMaxJsonBytes) {
    fail(Code::kTooLarge, "its header is past the limit of ", format_bytes(kMaxJsonBytes));
  }
  const uint64_t data_start = sizeof header_size + header_size;
  const Datum header = with_context("its header is damaged", [&] {
    return parse_json(file.text(sizeof header_size, header_size));
  });

  const Datum* given = header.find("__metadata__");
  if (given != nullptr && given->is_map()) metadata = *given;
  const bool quantized = is_quantized();
  for (const std::string& name : header.keys()) {
    if (name == "__metadata__") continue;
    with_context("tensor " + quote(name), [&] {
      tensors.push_back(describe(name, *header.find(name), data_start, quantized));
    });
  }
  check_layout(tensors, data_start, file.size());
}

NamedTensors SafetensorsIndex::read(const InputFile& file) const {
  return read_tensors(tensors, file.size(),
                      [&](const Storage& storage, std::span<std::byte> bytes) {
                        file.read(storage.position, bytes);
                      });
}

std::string SafetensorsWriter::finish() && {
  // The widest first, so that every tensor is aligned.
  std::ranges::stable_sort(entries_, std::greater{}, &Entry::element_bytes);
  nlohmann::json header = {{"__metadata__", metadata_}};
  size_t end = 0;
  for (const Entry& entry : entries_) {
    header[entry.name] = {{"dtype", entry.dtype},
                          {"shape", entry.shape},
                          {"data_offsets", {end, end + entry.bytes.size()}}};
    end += entry.bytes.size();
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const nlohmann::json::type_error&) {
    fail(Code::kInvalidArgument, "a name in the model is not UTF-8 text; rename it");
  }
  text.append(-text.size() % sizeof(uint64_t), ' ');
  const uint64_t size = text.size();
  std::string file(reinterpret_cast<const char*>(&size), sizeof size);
  file.reserve(sizeof size + size + end);
  file += text;
  for (Entry& entry : entries_) file += std::exchange(entry.bytes, {});
  return file;
}

}  // namespace boxcar
