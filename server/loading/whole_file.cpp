#include "server/loading/whole_file.h"

#include <algorithm>
#include <string>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "engine/formats/digest.h"
#include "engine/formats/input_file.h"
#include "engine/formats/safetensors.h"
#include "engine/formats/text/json.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

/// Half of the smallest piece that tools which copy in parallel use, so one lies within any gap.
constexpr size_t kBlockBytes = size_t{512} << 10U;
// The fewest closing zeros that are no accident. One character of UTF-32 has three.
constexpr uint64_t kZerosInText = 4;
constexpr uint64_t kZerosInTensor = 64;
constexpr uint64_t kZerosInOtherFiles = uint64_t{64} << 10U;

bool is_zeros(const std::string& bytes) {
  return bytes.find_first_not_of('\0') == std::string::npos;
}

/// Where the zeros that the file ends with start.
uint64_t end_of_data(const InputFile& file) {
  for (uint64_t end = file.size(); end > 0;) {
    const uint64_t start = end - std::min<uint64_t>(end, kBlockBytes);
    const size_t last = file.text(start, end - start).find_last_not_of('\0');
    if (last != std::string::npos) return start + last + 1;
    end = start;
  }
  return 0;
}

bool has_gap(const InputFile& file) {
  for (uint64_t start = 0; start + kBlockBytes <= file.size(); start += kBlockBytes) {
    if (is_zeros(file.text(start, kZerosInTensor)) && is_zeros(file.text(start, kBlockBytes))) {
      return true;
    }
  }
  return false;
}

/// A bias may well be all zeros, and a quantized layer's zero points any mix.
bool ends_in_unwritten_tensor(const InputFile& file, uint64_t data_end) {
  return std::ranges::any_of(SafetensorsIndex(file).tensors, [&](const StoredTensor& tensor) {
    const uint64_t start = tensor.storage.position;
    if (start + tensor.storage.bytes < std::max(start, data_end) + kZerosInTensor) return false;
    return tensor.shape.size() > 1 || (start < data_end && tensor.encoding != Encoding::kU8);
  });
}

bool has_unwritten_part(const InputFile& file, const std::string& extension) {
  const uint64_t data_end = end_of_data(file);
  const uint64_t zeros = file.size() - data_end;
  if (extension == ".json" || extension == ".yaml" || extension == ".txt") {
    return zeros >= kZerosInText;
  }
  if (zeros >= kZerosInOtherFiles) return true;
  // A zip's own checksums show a gap when it is read.
  if (file.text(0, 2) != "PK" && has_gap(file)) return true;
  return extension == ".safetensors" && ends_in_unwritten_tensor(file, data_end);
}

/// Brackets alone, since a training script's config.json need not be one that Boxcar can parse.
bool is_cut_off_json(const std::string& text) {
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (letter == '\\') ++at;
    } else if (letter == '{' || letter == '[') {
      ++depth;
    } else if (letter == '}' || letter == ']') {
      --depth;
    }
  }
  return depth > 0 || text.find_first_not_of(" \t\r\n") == std::string::npos;
}

}  // namespace

void check_is_whole(const fs::path& path) {
  with_context(quote_path(path), [&] {
    const InputFile file(path);
    const fs::path checksum = path.string() + ".sha256";
    if (std::error_code error; fs::exists(checksum, error)) {
      // Each tool that writes one puts other words around it.
      require(lower_case(InputFile(checksum).text(0, 4096)).find(sha256(file)) != std::string::npos,
              "it does not have the checksum in ", quote_path(checksum.filename()),
              "; finish copying both");
      return;
    }
    const std::string extension = lower_case(path.extension().string());
    require(!has_unwritten_part(file, extension),
            "part of it is only zeros, as in a copy that has not finished; finish the copy, or if "
            "it is whole, put what sha256sum prints for it in ",
            quote_path(checksum.filename()));
    require(extension != ".json" || file.size() > kMaxJsonBytes ||
                !is_cut_off_json(file.text(0, kMaxJsonBytes)),
            "it is cut off; finish copying it");
  });
}

}  // namespace boxcar
