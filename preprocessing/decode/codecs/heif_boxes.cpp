#include "preprocessing/decode/codecs/heif_boxes.h"

#include "preprocessing/decode/codecs/codec.h"

namespace boxcar {
namespace {

/// A box starts with its size and its type.
constexpr size_t kHeader = 8;
/// Some go on with a version and flags.
constexpr size_t kFullHeader = 12;

/// Calls `visit` with each whole box that follows the first `skip` bytes.
template <class Visit>
void for_each_box(std::string_view bytes, size_t skip, const Visit& visit) {
  for (size_t at = skip; at + kHeader <= bytes.size();) {
    size_t size = big_endian(bytes, at, 4);
    // 1 stands for a size of 64 bits, whose high half no file here needs.
    if (size == 1 && at + 16 <= bytes.size()) size = big_endian(bytes, at + 12, 4);
    if (size < kHeader || size > bytes.size() - at) return;
    visit(bytes.substr(at + 4, 4), bytes.substr(at, size));
    at += size;
  }
}

std::string_view find_box(std::string_view bytes, size_t skip, std::string_view wanted) {
  std::string_view found;
  for_each_box(bytes, skip, [&](std::string_view type, std::string_view box) {
    if (type == wanted) found = box;
  });
  return found;
}

}  // namespace

bool has_gain_map(std::string_view file) {
  return find_box(file, 0, "ftyp").find("tmap") != std::string_view::npos;
}

std::string without_side_references(std::string_view file) {
  std::string copy(file);
  const std::string_view references = find_box(find_box(file, 0, "meta"), kFullHeader, "iref");
  for_each_box(references, kFullHeader, [&](std::string_view type, std::string_view) {
    // Renamed to a type that means nothing, since removing one would move the pixels' offsets.
    if (type == "auxl" || type == "cdsc" || type == "thmb") {
      copy.replace(type.data() - file.data(), 4, "skip");
    }
  });
  return copy;
}

}  // namespace boxcar
