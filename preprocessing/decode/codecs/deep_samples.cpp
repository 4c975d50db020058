#include "preprocessing/decode/codecs/deep_samples.h"

#include <bit>
#include <utility>

#include "preprocessing/decode/codecs/codec.h"

namespace boxcar {
namespace {

/// Values that fit in this many bits may be a dark picture, or a bright one from such a sensor.
constexpr int kDeepestSensor = 14;

/// The bits in use, unless the values show otherwise.
int expected_bits(int declared_bits, const DecodeOptions& options) {
  const int stated = options.image_bits > 0 ? options.image_bits : declared_bits;
  return stated > 0 ? std::clamp(stated, 8, 16) : 16;
}

int needed_bits(uint16_t sample) { return static_cast<int>(std::bit_width(sample)); }

}  // namespace

void read_deep_samples(int declared_bits, const DecodeOptions& options,
                       const std::function<void(DeepSamples&)>& read) {
  DeepSamples samples{expected_bits(declared_bits, options)};
  read(samples);
  const int bits = bits_in_use(declared_bits, options, samples.largest);
  if (std::exchange(samples.bits, bits) != bits) read(samples);
}

void check_image_bits(const DecodeOptions& options, uint16_t largest) {
  if (needed_bits(largest) <= expected_bits(0, options)) return;
  throw ErrorWithCure(Code::kInvalidArgument,
                      cat("has values up to ", largest, ", which is past image_bits: ",
                          options.image_bits, "; raise that setting"));
}

bool bits_are_settled(int declared_bits, const DecodeOptions& options, uint16_t largest) {
  if (options.image_bits > 0 || declared_bits >= 16) return true;
  return needed_bits(largest) >
         (declared_bits > 0 ? expected_bits(declared_bits, options) : kDeepestSensor);
}

int bits_in_use(int declared_bits, const DecodeOptions& options, uint16_t largest) {
  check_image_bits(options, largest);
  const int expected = expected_bits(declared_bits, options);
  const int needed = needed_bits(largest);
  // As PNG's standard asks, the writer has spread its bits over the whole range.
  if (needed > expected) return 16;
  const bool stated = options.image_bits > 0 || declared_bits > 0;
  // Black is black at any scale.
  if (stated || needed == 0 || needed > kDeepestSensor) return expected;
  if (!options.fit_unknown_bits) {
    throw ErrorWithCure(
        Code::kInvalidArgument,
        cat("has 16-bit samples that reach only ", largest,
            ", and does not say how many bits are in use; give the camera's in model.yaml or as "
            "--set image_bits=",
            std::max(needed + needed % 2, 8), ", or image_bits=16 if the image is just dark"));
  }
  return std::max(needed, 8);
}

}  // namespace boxcar
