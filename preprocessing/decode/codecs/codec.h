#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "engine/base/error.h"
#include "preprocessing/decode/codecs/image_bytes.h"
#include "preprocessing/decode/decode.h"

namespace boxcar {

/// What a file says of the pixels that its codec will give.
struct StoredImage {
  Size size;
  /// The EXIF orientation, 1 to 8, that is still to be applied to them.
  int orientation = 1;
  /// The most memory that the codec needs besides those pixels.
  size_t work_bytes = 0;
};

class RowReader;

/// The reader of one format.
struct Codec {
  StoredImage (*read_header)(std::string_view bytes, const DecodeOptions& options);
  /// Writes every pixel of `image`, which has the size that read_header() gave.
  void (*decode)(std::string_view bytes, const DecodeOptions& options, Image& image);
  /// Likewise, with four bytes to a pixel. Null if Boxcar reads no fourth channel in the format.
  void (*decode_four)(std::string_view bytes, const DecodeOptions& options, Size size,
                      uint8_t* pixels) = nullptr;
  /// For a file that is not in memory. Both are null if the format is not read in strips.
  StoredImage (*read_file_header)(const ImageBytes& bytes, const DecodeOptions& options) = nullptr;
  std::unique_ptr<RowReader> (*open_rows)(const ImageBytes& bytes,
                                          const DecodeOptions& options) = nullptr;
};

Codec avif_codec();
Codec bmp_codec();
Codec gif_codec();
Codec heic_codec();
Codec jpeg_codec();
Codec png_codec();
Codec tiff_codec();
Codec webp_codec();

// The caller of a codec adds the format's name and the cure to these.
[[noreturn]] void fail_cut_off();
[[noreturn]] void fail_damaged(std::string_view why);
[[noreturn]] void fail_unsupported(std::string_view what);

/// A codec's complaint that ends with a cure of its own.
struct ErrorWithCure : Error {
  using Error::Error;
};

/// For a model of four channels, and an image without them.
[[noreturn]] void fail_without_four_channels();

/// Fails unless both sides are from 1 to kMaxImageSide.
Size stored_size(int64_t width, int64_t height);

inline size_t pixel_count(Size size) { return static_cast<size_t>(size.height) * size.width; }

/// Pillow's conversion, without a colour profile, of one ink and the black.
inline uint8_t ink_to_light(int ink, int black) {
  return static_cast<uint8_t>(((255 - ink) * (255 - black) + 127) / 255);
}

/// The unsigned integer of `size` bytes at `offset`. Fails as cut off past the end.
uint32_t little_endian(std::string_view bytes, size_t offset, size_t size);
uint32_t big_endian(std::string_view bytes, size_t offset, size_t size);

inline const uint8_t* unsigned_data(std::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

}  // namespace boxcar
