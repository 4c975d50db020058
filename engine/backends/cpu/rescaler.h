#pragma once

#include <optional>
#include <vector>

#include "engine/backends/cpu/kernels.h"

namespace boxcar::cpu {

/// What stored numbers stand for: stored * scale + bias. Each list has one number, or one for each
/// channel.
struct Meaning {
  /// The codes of a grid, or without one, floats as they are.
  static Meaning of(const Grid* grid);
  /// Of the same numbers, once they are floats.
  Meaning as_floats() const { return {simd::Stored::kFloats, scales, biases}; }

  simd::Stored stored = simd::Stored::kFloats;
  std::vector<float> scales = {1};
  std::vector<float> biases = {0};
};

/// The codes that stand for zero, for so many pixels in a row.
std::vector<uint8_t> zero_pixels(const Grid& grid, int64_t channels, int64_t pixels);

inline int64_t bytes_of(simd::Stored stored) { return stored == simd::Stored::kCodes ? 1 : 4; }

/// The one way from sums, codes or floats to codes or floats: activation(input + residual), where
/// the channels lie side by side. A code beyond its grid is clipped to the nearest end. With
/// `adds_last`, it is activation(input) + residual.
class Rescaler {
 public:
  Rescaler(const Loops& loops, const Meaning& input, const std::optional<Meaning>& residual,
           Activation activation, const Grid* output, bool adds_last = false);

  int64_t output_bytes() const { return bytes_of(form_.output); }

  /// Some channels of some pixels.
  void operator()(std::span<const simd::RescaleRow> rows, int64_t first_channel,
                  int64_t channels) const;
  /// Whole pixels that lie end to end, on this thread or on all.
  void run(const simd::RescaleRow& start, int64_t elements) const;
  void spread(const simd::RescaleRow& start, int64_t elements) const;

 private:
  simd::RescaleRow advanced(const simd::RescaleRow& row, int64_t elements) const;

  simd::RescaleForm form_;
  simd::RescaleLoop loop_;
  int64_t period_;  ///< The numbers are repeated over so many elements, to fill whole vectors.
  Tensor numbers_;
  simd::Rescale job_;
};

/// A layer's product in floats, which lacks only its bias.
Meaning float_sums(const Site& site);

/// How a layer ends: with its residual, if it has one, and its activation.
Rescaler layer_ending(const Site& site, const Meaning& product, const Grid* output);

}  // namespace boxcar::cpu
