#include "engine/backends/cpu/coded_weights.h"

#include <atomic>
#include <limits>

#include "engine/graph/quantization.h"

namespace boxcar::cpu {
namespace {

// Weights stored as uint8 with a zero point may be this far from zero.
constexpr int kLargestCode = 255;
// In steps. It allows for the roundings of folding a scale into the weights.
constexpr float kTolerance = 2e-3F;

bool take_codes(std::span<const float> products, float inverse, int16_t* codes) {
  for (const float product : products) {
    const float steps = product * inverse;
    const float code = whole(steps);
    if (!(std::abs(steps - code) < kTolerance)) return false;
    *codes++ = static_cast<int16_t>(code);
  }
  return true;
}

/// Returns the step, or 0 if there is none.
float find_step(std::span<const float> products, int16_t* codes) {
  float largest = 0;
  for (const float product : products) largest = std::max(largest, std::abs(product));
  if (largest == 0) return take_codes(products, 1, codes) ? 1 : 0;
  for (int attempt = 0; attempt <= kLargestCode; ++attempt) {
    const auto code = static_cast<float>(attempt == 0 ? kLargestWeightCode : attempt);
    if (take_codes(products, code / largest, codes)) return largest / code;
  }
  return 0;
}

}  // namespace

std::optional<CodedWeights> CodedWeights::find(const Tensor& weight, const Grid& input) {
  if (weight.type.elements() == 0) return std::nullopt;
  const int64_t depth = weight.type.elements() / weight.dim(0);
  CodedWeights found{input, weight.dim(1), depth / weight.dim(1)};
  if (input.per_channel() && input.channels() != found.channels) return std::nullopt;
  found.codes.resize(weight.type.elements());
  found.steps.resize(weight.dim(0));
  std::atomic<bool> failed = false;
  std::atomic<bool> wide = false;
  parallel_ranges(weight.dim(0), kPieceFloats / depth, [&](int64_t first, int64_t end) {
    std::vector<float> products(depth);
    for (int64_t k = first; k < end && !failed; ++k) {
      const float* from = weight.as<float>() + k * depth;
      for (int64_t c = 0; c < found.channels; ++c) {
        for (int64_t tap = 0; tap < found.taps; ++tap) {
          products[tap * found.channels + c] = *from++ * input.scale(c);
        }
      }
      const std::span<int16_t> codes(&found.codes[k * depth], depth);
      found.steps[k] = find_step(products, codes.data());
      int64_t magnitude = 0;
      for (const int code : codes) magnitude += std::abs(code);
      if (found.steps[k] == 0 ||
          magnitude * Grid::kLastCode > std::numeric_limits<int32_t>::max()) {
        failed = true;
      }
      if (std::ranges::any_of(codes, [](int code) { return code < -128 || code > 127; }))
        wide = true;
    }
  });
  found.fit_bytes = !wide;
  if (failed) return std::nullopt;
  return found;
}

Meaning CodedWeights::sums(const Site& site) const {
  const std::span<const float> bias = site.input(kBias).constant.values<const float>();
  return {simd::Stored::kSums, steps, {bias.begin(), bias.end()}};
}

std::string form_on_grid(std::string_view algorithm, const Grid& input) {
  std::string form(algorithm);
  form.append(reinterpret_cast<const char*>(input.scales.data()), input.channels() * sizeof(float));
  return form.append(input.zeros.begin(), input.zeros.end());
}

}  // namespace boxcar::cpu
