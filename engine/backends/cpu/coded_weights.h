#pragma once

#include <bit>
#include <optional>
#include <string>
#include <vector>

#include "engine/backends/cpu/rescaler.h"

namespace boxcar::cpu {

/// A dense layer's weights as whole numbers, by which its input's codes are multiplied.
struct CodedWeights {
  /// Empty unless each filter's weights, times the input's scales, are multiples of one step, and
  /// few enough that no sum can leave int32.
  static std::optional<CodedWeights> find(const Tensor& weight, const Grid& input);

  const int16_t* filter(int64_t index) const { return &codes[index * taps * channels]; }
  /// What the layer's sums stand for, with its bias.
  Meaning sums(const Site& site) const;

  Grid input;
  int64_t channels = 0;
  int64_t taps = 0;
  std::vector<int16_t> codes;  ///< [filters, taps, channels].
  std::vector<float> steps;    ///< For each filter.
  bool fit_bytes = true;
};

/// A WeightStore's form for weights whose packing depends on the input's grid.
std::string form_on_grid(std::string_view algorithm, const Grid& input);

/// Two 16-bit numbers, or four bytes, as one word of packed weights.
template <class Factor, size_t kCount>
float word_of(const std::array<Factor, kCount>& factors) {
  return std::bit_cast<float>(factors);
}

}  // namespace boxcar::cpu
