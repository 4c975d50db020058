#include "preprocessing/decode/orientation.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "preprocessing/decode/codecs/codec.h"

namespace boxcar {
namespace {

/// Not libexif: it reads only the first 64 KiB, where a PNG or a WebP may have more, and it copies
/// every value, which a damaged block makes into megabytes.
std::optional<uint32_t> exif_orientation(std::string_view exif) {
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr uint32_t kShort = 3;
  constexpr uint32_t kLong = 4;
  constexpr size_t kEntryBytes = 12;

  while (exif.starts_with(kPrefix)) exif.remove_prefix(kPrefix.size());
  if (exif.size() < 8 || !(exif.starts_with("II") || exif.starts_with("MM"))) return std::nullopt;
  const auto read = exif[0] == 'I' ? little_endian : big_endian;
  const size_t directory = read(exif, 4, 4);
  if (directory + 2 > exif.size()) return std::nullopt;
  const size_t end = std::min(exif.size(), directory + 2 + read(exif, directory, 2) * kEntryBytes);
  for (size_t entry = directory + 2; entry + kEntryBytes <= end; entry += kEntryBytes) {
    if (read(exif, entry, 2) != kOrientationTag) continue;
    const uint32_t type = read(exif, entry + 2, 2);
    if (type != kShort && type != kLong) return std::nullopt;
    return read(exif, entry + 8, type == kShort ? 2 : 4);
  }
  return std::nullopt;
}

/// It is an attribute or an element.
uint32_t xmp_orientation(std::string_view xmp) {
  for (const std::string_view start : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t at = xmp.find(start);
    if (at != std::string_view::npos && at + start.size() < xmp.size()) {
      return xmp[at + start.size()] - '0';
    }
  }
  return 1;
}

}  // namespace

int orientation_in(std::string_view exif, std::string_view xmp) {
  const uint32_t value = exif_orientation(exif).value_or(xmp_orientation(xmp));
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

Size upright_size(Size stored, int orientation) {
  return orientation >= 5 ? Size{stored.width, stored.height} : stored;
}

Image make_upright(const Image& stored, int orientation) {
  if (orientation == 1) return stored;
  Image upright(upright_size(stored.size(), orientation));
  const int64_t width = upright.size().width;

  // The stored pixel at the upright top left, and the steps from it to the right and down.
  const bool from_right = starts_at_right(orientation);
  const bool from_bottom = starts_at_bottom(orientation);
  const uint8_t* corner = stored.row(from_bottom ? stored.size().height - 1 : 0) +
                          (from_right ? stored.row_bytes() - 3 : 0);
  int64_t right = from_right ? -3 : 3;
  int64_t down = static_cast<int64_t>(stored.row_bytes()) * (from_bottom ? -1 : 1);
  if (orientation >= 5) std::swap(right, down);

  // A turn reads down columns, so it goes in tiles whose stored rows stay in the first cache.
  // cv::rotate takes twice as long.
  constexpr int64_t kTile = 64;
  const int64_t run = orientation >= 5 ? kTile : width;
  parallel_ranges(upright.size().height, kTile, [&](int64_t top, int64_t bottom) {
    for (int64_t left = 0; left < width; left += run) {
      const int64_t last = std::min(run, width - left) - 1;
      const int64_t step = right;
      for (int64_t y = top; y < bottom; ++y) {
        const uint8_t* from = corner + y * down + left * step;
        uint8_t* to = upright.row(y) + 3 * left;
        // Four bytes are one move, and the next pixel covers the extra one.
        for (int64_t x = 0; x < last; ++x) std::memcpy(to + 3 * x, from + x * step, 4);
        std::memcpy(to + 3 * last, from + last * step, 3);
      }
    }
  });
  return upright;
}

}  // namespace boxcar
