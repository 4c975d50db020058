#include "preprocessing/decode/codecs/heif_boxes.h"

#include <libheif/heif.h>

#include <algorithm>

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

bool has_heif_brand(std::string_view file, std::initializer_list<const char*> brands) {
  if (!file.substr(0, kHeader).ends_with("ftyp")) return false;
  const uint8_t* start = unsigned_data(file);
  const int size = static_cast<int>(std::min<size_t>(file.size(), 1024));  // Room for 250 brands.
  return std::ranges::any_of(brands, [&](const char* brand) {
    return heif_read_main_brand(start, size) == heif_fourcc_to_brand(brand) ||
           heif_has_compatible_brand(start, size, brand) == 1;
  });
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
