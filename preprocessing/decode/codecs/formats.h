#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "engine/base/error.h"
#include "preprocessing/decode/codecs/codec.h"

// What decoding an image whole shares with reading it in strips.

namespace boxcar {

/// Covers any library's tables and small buffers.
inline constexpr size_t kCodecOverhead = size_t{1} << 20U;

/// By the first bytes. Fails if there are none, or if the format is unknown.
ImageFormat recognize_format(std::string_view bytes);
ImageFormat recognize_format(const ImageBytes& bytes);

Codec codec_for(ImageFormat format);

/// Runs a codec, and makes a whole sentence of its complaint.
template <class Work>
auto explained(ImageFormat format, const Work& work) {
  try {
    return work();
  } catch (const ErrorWithCure& error) {
    fail(error.code(), "the ", to_string(format), " image ", error.what());
  } catch (const Error& error) {
    const Code code = error.code();
    if (code == Code::kResourceExhausted) throw;
    fail(code, "the ", to_string(format), " image ", error.what(),
         code == Code::kTooLarge      ? "; send a smaller one"
         : code == Code::kUnsupported ? "; convert it to an ordinary JPEG or PNG"
                                      : "; send a whole, sound copy of the file");
  }
}

/// From four bytes a pixel. The last goes into all three channels of `fourth`.
void split_four_channels(const uint8_t* pixels, const Image& colours, const Image& fourth);

/// libpng's luma, which is rounded down.
void make_png_grey(const Image& image);

}  // namespace boxcar
