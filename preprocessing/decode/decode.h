#pragma once

#include <cstddef>
#include <string_view>

#include "preprocessing/device/image.h"

namespace boxcar {

enum class ImageFormat { kJpeg, kPng, kWebp, kTiff, kHeic, kAvif, kGif, kBmp };

/// "JPEG", "WebP".
const char* to_string(ImageFormat format);

/// Whether a file's name ends as those of one of the formats do, in either case. This is for
/// listing folders: decoding goes by the bytes alone.
bool has_image_extension(std::string_view file_name);

/// Four channels are the colours and alpha, or four grey pages of a TIFF. The network takes such
/// pages in their order, so the first counts as whichever colour it takes first.
enum class ImageChannels { kThree, kFourFromRed, kFourFromBlue };

struct DecodeOptions {
  bool apply_exif_orientation = true;
  /// How many bits of a 16-bit sample are in use, from 8 to 16. With 0 the file has to say so, or
  /// its values have to need nearly all 16.
  int image_bits = 0;
  /// For pixels that are only to be looked at: takes as many bits as the largest value has, where
  /// the image would be refused for want of `image_bits`.
  bool fit_unknown_bits = false;
  ImageChannels channels = ImageChannels::kThree;
  /// For a model that takes grey. A JPEG or a PNG then gets the luma that OpenCV's reader of that
  /// format gives, each of which rounds in its own way. Other formats keep their colours.
  bool prefer_grey = false;
};

struct ImageHeader {
  ImageFormat format = ImageFormat::kJpeg;
  /// The size of what decode_image() returns under the same options.
  Size size;
  /// The most memory that decode_image() holds at once, its result included.
  size_t decode_bytes = 0;
};

// Both functions are thread-safe. They fail with kInvalidArgument on a file that
// is empty, unknown, cut off or damaged, with kUnsupported on a variant that Boxcar does not read,
// and with kTooLarge on a side past kMaxImageSide. The caller limits pixels and memory, from the
// header.

/// Decodes no pixels, so it is quick whatever size the file claims.
ImageHeader read_image_header(std::string_view bytes, const DecodeOptions& options = {});

/// The first frame, as RGB. Alpha is dropped, unless four channels are asked for. Uses the threads
/// of the caller's ThreadScope.
Image decode_image(std::string_view bytes, const DecodeOptions& options = {});

}  // namespace boxcar
