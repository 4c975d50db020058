#pragma once

#include "engine/base/datum.h"
#include "engine/formats/input_file.h"
#include "engine/formats/stored_tensor.h"

namespace boxcar {

/// The key in a file's metadata that marks it as `boxcar quantize`'s, with its format's version.
inline constexpr const char* kQuantizedKey = "boxcar_quantized";

/// A file's header, checked against its size.
struct SafetensorsIndex {
  explicit SafetensorsIndex(const InputFile& file);

  bool is_quantized() const { return metadata.find(kQuantizedKey) != nullptr; }
  NamedTensors read(const InputFile& file) const;

  Datum metadata = Datum::map({}, {});
  std::vector<StoredTensor> tensors;  ///< Only a quantized file's integers are read.
};

/// Builds a file in memory.
class SafetensorsWriter {
 public:
  void note(const std::string& key, const std::string& value) { metadata_[key] = value; }

  /// A uint16_t holds the bits of a float16.
  template <class Element>
  void add(const std::string& name, const Shape& shape, std::span<const Element> elements) {
    constexpr const char* kType = std::is_same_v<Element, float>      ? "F32"
                                  : std::is_same_v<Element, uint16_t> ? "F16"
                                  : std::is_same_v<Element, int16_t>  ? "I16"
                                  : std::is_same_v<Element, int8_t>   ? "I8"
                                                                      : "U8";
    entries_.push_back({name,
                        kType,
                        shape,
                        sizeof(Element),
                        {reinterpret_cast<const char*>(elements.data()), elements.size_bytes()}});
  }
  template <class List>
  void add(const std::string& name, const List& list) {
    add<typename List::value_type>(name, {std::ssize(list)}, list);
  }

  std::string finish() &&;

 private:
  struct Entry {
    std::string name;
    const char* dtype;
    Shape shape;
    size_t element_bytes;
    std::string bytes;
  };

  std::map<std::string, std::string> metadata_;
  std::vector<Entry> entries_;
};

}  // namespace boxcar
