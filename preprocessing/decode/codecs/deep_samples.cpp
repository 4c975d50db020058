#include "preprocessing/decode/codecs/deep_samples.h"

#include <bit>

#include "preprocessing/decode/codecs/codec.h"

namespace boxcar {
namespace {

/// Values that fit in this many bits may be a dark picture, or a bright one from such a sensor.
constexpr int kDeepestSensor = 14;

}  // namespace

void read_deep_samples(int declared_bits, const DecodeOptions& options,
                       const std::function<void(DeepSamples&)>& read) {
  const int stated = options.image_bits > 0 ? options.image_bits : declared_bits;
  DeepSamples samples{stated > 0 ? std::clamp(stated, 8, 16) : 16};
  read(samples);

  const int needed = std::bit_width(samples.largest);
  if (needed > samples.bits) {
    if (options.image_bits > 0) {
      throw ErrorWithCure(Code::kInvalidArgument,
                          cat("has values up to ", samples.largest, ", which is past image_bits: ",
                              options.image_bits, "; raise that setting"));
    }
    // As PNG's standard asks, the writer has spread its bits over the whole range.
    samples.bits = 16;
    return read(samples);
  }
  // Black is black at any scale.
  if (stated > 0 || needed == 0 || needed > kDeepestSensor) return;
  if (!options.fit_unknown_bits) {
    throw ErrorWithCure(
        Code::kInvalidArgument,
        cat("has 16-bit samples that reach only ", samples.largest,
            ", and does not say how many bits are in use; give the camera's in model.yaml or as "
            "--set image_bits=",
            std::max(needed + needed % 2, 8), ", or image_bits=16 if the image is just dark"));
  }
  samples.bits = std::max(needed, 8);
  read(samples);
}

}  // namespace boxcar
