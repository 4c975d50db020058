#include "engine/formats/npy.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/backends/host/block.h"
#include "engine/base/error.h"
#include "engine/formats/text/yaml.h"

namespace boxcar {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
/// In DType's order.
constexpr std::array<std::string_view, 6> kCodes = {"<f4", "<i4", "<i8", "|u1", "|b1", "<f8"};

const Datum& field(const Datum& header, const char* key) {
  require(header.is_map() && header.find(key) != nullptr, "its header has no ", key);
  return *header.find(key);
}

}  // namespace

Tensor parse_npy(std::string_view file) {
  require(file.starts_with(kMagic) && file.size() >= 12,
          "this is not a .npy file; write it with numpy.save");
  const size_t length_bytes = file[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[8], length_bytes);
  file.remove_prefix(8 + length_bytes);
  require(length <= std::min<size_t>(file.size(), 1 << 16), "its header is damaged");
  // The header is a Python dictionary, which with brackets for its tuple is YAML.
  std::string text(file.substr(0, length));
  std::ranges::replace(text, '(', '[');
  std::ranges::replace(text, ')', ']');
  const Datum header = with_context("its header", [&] { return parse_yaml(text); });
  file.remove_prefix(length);

  const std::string& code = field(header, "descr").as_string();
  const auto* known = std::ranges::find(kCodes, code);
  require(known != kCodes.end(), "its dtype is ", quote(code),
          "; convert it to float32, float64, int32, int64, uint8 or bool");
  TensorType type{static_cast<DType>(known - kCodes.begin())};
  for (const Datum& extent : field(header, "shape").as_list()) {
    type.shape.push_back(extent.as_int(0, int64_t{1} << 48));
  }
  require(file.size() == type.bytes(), "it has ", file.size(),
          " bytes of data, but its shape needs ", type.bytes(), "; write it again");

  Tensor stored(type);
  std::memcpy(stored.data, file.data(), file.size());
  if (!field(header, "fortran_order").as_bool()) return stored;
  host::Block columns(stored.reshaped({type.shape.rbegin(), type.shape.rend()}));
  std::ranges::reverse(columns.strides);
  Tensor rows(type);
  host::copy(columns, host::Block(rows), {});
  return rows;
}

std::string to_npy(const Tensor& tensor) {
  std::string header = cat("{'descr': '", kCodes[static_cast<size_t>(tensor.type.dtype)],
                           "', 'fortran_order': False, 'shape': (", join(tensor.shape()),
                           tensor.type.rank() == 1 ? ",)}" : ")}");
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
  return cat(kMagic, '\1', '\0', static_cast<char>(header.size() % 256),
             static_cast<char>(header.size() / 256), header)
      .append(tensor.as<char>(), tensor.type.bytes());
}

}  // namespace boxcar
