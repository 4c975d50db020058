#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "preprocessing/decode/decode.h"

namespace boxcar {

/// Makes bytes of samples that have `bits` in use, and notes the largest that it meets.
struct DeepSamples {
  uint8_t to_byte(uint16_t sample) {
    largest = std::max(largest, sample);
    return static_cast<uint8_t>(sample >> (bits - 8));
  }

  /// An opaque alpha says nothing of how many bits the colours use.
  uint8_t alpha_to_byte(uint16_t sample) { return sample == UINT16_MAX ? 255 : to_byte(sample); }

  int bits = 16;
  uint16_t largest = 0;
};

/// Decodes 16-bit samples, of which a camera often fills only the low 10, 12 or 14 bits. `read`
/// writes all the pixels, and is called again if the values show that the first scale was wrong.
/// `declared_bits` is 0 if the file does not say.
void read_deep_samples(int declared_bits, const DecodeOptions& options,
                       const std::function<void(DeepSamples&)>& read);

/// How many bits are in use in an image whose largest sample is `largest`. Fails if that is
/// unknown.
int bits_in_use(int declared_bits, const DecodeOptions& options, uint16_t largest);

/// Whether no sample larger than `largest` could make bits_in_use() return another number.
bool bits_are_settled(int declared_bits, const DecodeOptions& options, uint16_t largest);

/// Fails if a sample is past the options' `image_bits`.
void check_image_bits(const DecodeOptions& options, uint16_t largest);

}  // namespace boxcar
