#include "engine/formats/file_format.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "engine/base/error.h"

namespace boxcar {
namespace {

using namespace std::string_view_literals;

/// The number that torch.save pickles first.
constexpr std::string_view kLegacyMagic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view kExpected = "Boxcar reads torch.save, safetensors and ONNX files";

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view what;
  std::string_view cure;
};

constexpr std::array<Signature, 13> kOtherFormats = {{
    {0, "\x1f\x8b", "a gzip file", "unpack it first"},
    {0, "BZh", "a bzip2 file", "unpack it first"},
    {0, "\xfd\x37zXZ", "an xz file", "unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "a zstd file", "unpack it first"},
    {0, "7z\xbc\xaf", "a 7-Zip archive", "unpack it first"},
    {0, "Rar!", "a RAR archive", "unpack it first"},
    {257, "ustar", "a tar archive", "unpack it first"},
    {0, "\x89HDF", "an HDF5 (Keras) file", kExpected},
    {4, "TFL3", "a TensorFlow Lite model", kExpected},
    {0, "GGUF", "a GGUF model", kExpected},
    {0, "\x93NUMPY", "a NumPy array", kExpected},
    {0, "\xff\xd8\xff", "a JPEG image", "name the model's weights here"},
    {0, "\x89PNG", "a PNG image", "name the model's weights here"},
}};

bool has(std::string_view start, size_t offset, std::string_view bytes) {
  return start.size() >= offset && start.substr(offset).starts_with(bytes);
}

bool is_text(std::string_view start) {
  return std::all_of(start.begin(), start.end(),
                     [](unsigned char c) { return c >= ' ' || std::isspace(c) != 0; });
}

bool is_safetensors(std::string_view start) { return has(start, 4, "\0\0\0\0{"sv); }

}  // namespace

// A ModelProto starts with its small ir_version, and then another of its first fields.
bool starts_as_onnx(std::string_view start) {
  return start.size() > 2 && start[0] == '\x08' && start[1] > 0 && start[1] < 32 &&
         "\x12\x1a\x22\x28\x32\x3a\x42"sv.find(start[2]) != std::string_view::npos &&
         !is_safetensors(start);
}

void refuse_placeholder(std::string_view start) {
  require(!start.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the file itself; run `git lfs pull`");
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n\xef\xbb\xbf"), start.size()));
  require(!start.starts_with('<') || !is_text(start.substr(0, 512)),
          "this is an HTML page or XML, probably saved by a failed download; download the file "
          "itself, from its raw link");
}

FileFormat weights_format(const InputFile& file) {
  const std::string start = file.text(0, 512);
  require(!start.empty(), "the file is empty; save, copy or download it again");
  if (has(start, 0, "PK\x03\x04")) return FileFormat::kTorchZip;
  if (is_safetensors(start)) return FileFormat::kSafetensors;
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    return start.find(kLegacyMagic) < 16 ? FileFormat::kTorchLegacy : FileFormat::kPickle;
  }

  refuse_placeholder(start);
  for (const Signature& other : kOtherFormats) {
    if (has(start, other.offset, other.bytes)) {
      fail(Code::kUnsupported, "this is ", other.what, "; ", other.cure);
    }
  }
  fail(Code::kInvalidArgument, is_text(start) ? "this is text" : "this is not a weights file",
       ": it starts with ", quote(start, is_text(start) ? 60 : 12), "; ", kExpected);
}

}  // namespace boxcar
