#include "engine/quantize/grids.h"

#include <array>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/graph/quantization.h"

namespace boxcar {
namespace {

// A channel that was nearly silent on the calibration photos may not be on others. None gets less
// than this share of the mean range.
constexpr double kLeastShare = 0.125;
constexpr double kLeastRange = 1e-12;

/// A grid for each channel is best for the activations. But a layer's weights take on its input's
/// scales, and are best served by equal ones. `evenness` goes from the first, at 0, to the second.
Grid grid_with(const Statistics& seen, double evenness) {
  double widest = kLeastRange;
  double total = 0;
  bool any_negative = false;
  for (const Statistics::Channel& channel : seen.channels()) {
    widest = std::max<double>(widest, channel.most - channel.least);
    total += channel.most - channel.least;
    any_negative = any_negative || channel.least < 0;
  }
  const double floor =
      std::max(kLeastRange, kLeastShare * total / static_cast<double>(seen.channels().size()));
  Grid grid;
  for (const Statistics::Channel& channel : seen.channels()) {
    const double own = channel.most - channel.least;
    const double range = std::max(floor, std::pow(own, 1 - evenness) * std::pow(widest, evenness));
    const double below = any_negative ? (range - own) / 2 - channel.least : 0;
    // With a step to spare, since zero has to fall on one.
    const double scale = range / (Grid::kLastCode - (any_negative ? 1 : 0));
    grid.scales.push_back(static_cast<float>(scale));
    grid.zeros.push_back(
        static_cast<uint8_t>(std::min<double>(std::ceil(below / scale), Grid::kLastCode)));
  }
  return grid;
}

/// The variance that both roundings add to a layer's results, summed over its filters, times 12.
double noise_of(const Tensor& weight, const Grid& input, const Statistics& seen) {
  const int64_t taps = weight.type.elements() / weight.dim(0) / weight.dim(1);
  double codes = 0;
  for (int64_t c = 0; c < input.channels(); ++c) {
    codes += static_cast<double>(taps) * seen.variance(c) / std::pow(input.scale(c), 2);
  }
  double noise = 0;
  const float* next = weight.as<float>();
  for (const double step : weight_steps(weight, input)) {
    float squares = 0;
    for (const float scale : input.scales) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const float product = *next++ * scale;
        squares += product * product;
      }
    }
    noise += squares + step * step * codes;
  }
  return noise;
}

}  // namespace

Grid choose_grid(const Statistics& seen, const std::vector<Tensor>& weights) {
  constexpr std::array kEvenness = {0.0, 0.25, 0.5, 0.75};
  std::array<double, kEvenness.size()> noise{};
  parallel_for(std::ssize(kEvenness), [&](int64_t i, int) {
    const Grid grid = grid_with(seen, kEvenness[i]);
    for (const Tensor& weight : weights) noise[i] += noise_of(weight, grid, seen);
  });
  return grid_with(seen, kEvenness[std::ranges::min_element(noise) - noise.begin()]);
}

std::vector<float> bias_correction(const Tensor& weight, const Grid& input,
                                   const Statistics& seen) {
  const Tensor rounded = round_weights(weight, input);
  const int64_t taps = weight.type.elements() / weight.dim(0) / weight.dim(1);
  std::vector<double> means;
  for (int64_t c = 0; c < input.channels(); ++c) means.insert(means.end(), taps, seen.mean(c));
  std::vector<float> corrections;
  for (int64_t first = 0; first < weight.type.elements(); first += std::ssize(means)) {
    double lost = 0;
    for (int64_t i = 0; i < std::ssize(means); ++i) {
      lost += (weight.as<float>()[first + i] - rounded.as<float>()[first + i]) * means[i];
    }
    corrections.push_back(static_cast<float>(lost));
  }
  return corrections;
}

}  // namespace boxcar
