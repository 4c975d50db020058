#include "engine/quantize/grids.h"

#include <array>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/graph/quantization.h"

namespace boxcar {
namespace {

using Channel = ChannelStatistics::Channel;
using Ends = ChannelStatistics::Ends;

constexpr double kLeastRange = 1e-12;
// A clipped peak takes its neighbours with it, and is often the evidence for an object.
constexpr double kClippingWeight = 16;

/// Room for what other photos will bring. A deep channel may be silent until its own object comes.
struct Caution {
  double headroom;
  double least_share;  ///< Of the mean range.
};
constexpr std::array<Caution, 5> kCautions = {
    {{1, 0.125}, {1.1, 0.5}, {1.2, 1}, {1.3, 2}, {1.4, 4}}};

/// A grid for each channel is best for the activations. But a layer's weights take on its input's
/// scales, and are best served by equal ones. This goes from the first, at 0, toward the second.
constexpr std::array kEvenness = {0.0, 0.25, 0.5, 0.75};

Grid grid_with(const ChannelStatistics& seen, Ends Channel::*which, Caution caution,
               double evenness) {
  double widest = kLeastRange;
  double mean = 0;
  bool any_negative = false;
  for (const Channel& channel : seen.channels()) {
    widest = std::max(widest, (channel.*which).width());
    mean += (channel.*which).width() / static_cast<double>(seen.channels().size());
    any_negative = any_negative || channel.all.least < 0;
  }
  const double floor = std::clamp(caution.least_share * mean, kLeastRange, widest);
  Grid grid;
  for (const Channel& channel : seen.channels()) {
    const double own = (channel.*which).width();
    const double range = std::max(
        {floor, caution.headroom * own, std::pow(own, 1 - evenness) * std::pow(widest, evenness)});
    const double below = any_negative ? (range - own) / 2 - (channel.*which).least : 0;
    // With a step to spare, since zero has to fall on one.
    const double scale = range / (Grid::kLastCode - (any_negative ? 1 : 0));
    grid.scales.push_back(static_cast<float>(scale));
    grid.zeros.push_back(
        static_cast<uint8_t>(std::min<double>(std::ceil(below / scale), Grid::kLastCode)));
  }
  return grid;
}

/// For each channel, the mean square of what `grid` will round and clip. Each run that set an end
/// is tried on a grid that was made `without` it.
std::vector<float> input_errors(const ChannelStatistics& seen, const Grid& grid,
                                const Grid& without) {
  std::vector<float> errors;
  for (int64_t c = 0; c < grid.channels(); ++c) {
    const Ends& all = seen.channels()[c].all;
    const double clipped =
        std::max({0.0, all.most - double{without.scale(c)} * (Grid::kLastCode - without.zero(c)),
                  -all.least - double{without.scale(c)} * without.zero(c)});
    errors.push_back(static_cast<float>(std::pow(grid.scale(c), 2) / 12 +
                                        kClippingWeight * clipped * clipped / seen.count()));
  }
  return errors;
}

/// The variance that those and the weights' rounding add to a layer's results, over all filters.
double noise_of(const Tensor& weight, const Grid& input, const ChannelStatistics& seen,
                const std::vector<float>& errors) {
  const int64_t taps = weight.type.elements() / weight.dim(0) / weight.dim(1);
  double codes = 0;
  for (int64_t c = 0; c < input.channels(); ++c) {
    codes += static_cast<double>(taps) * seen.variance(c) / std::pow(input.scale(c), 2);
  }
  double noise = 0;
  const float* next = weight.as<float>();
  for (const double step : weight_steps(weight, input)) {
    float passed_on = 0;
    for (const float error : errors) {
      for (int64_t tap = 0; tap < taps; ++tap, ++next) passed_on += *next * *next * error;
    }
    noise += passed_on + step * step / 12 * codes;
  }
  return noise;
}

/// For a value that no dense layer reads: each channel counts alike, whatever its size.
double relative_noise(const ChannelStatistics& seen, const std::vector<float>& errors) {
  double noise = 0;
  for (size_t c = 0; c < errors.size(); ++c) {
    if (const double own = seen.channels()[c].all.width(); own > 0) noise += errors[c] / own / own;
  }
  return noise;
}

}  // namespace

Grid choose_grid(const ChannelStatistics& seen, const std::vector<Tensor>& weights) {
  std::array<Grid, kCautions.size() * kEvenness.size()> grids;
  std::array<double, grids.size()> noise{};
  parallel_for(std::ssize(grids), [&](int64_t i, int) {
    const auto made_from = [&](Ends Channel::*which) {
      return grid_with(seen, which, kCautions[i / kEvenness.size()],
                       kEvenness[i % kEvenness.size()]);
    };
    grids[i] = made_from(&Channel::all);
    const std::vector<float> errors = input_errors(seen, grids[i], made_from(&Channel::but_one));
    if (weights.empty()) noise[i] = relative_noise(seen, errors);
    for (const Tensor& weight : weights) noise[i] += noise_of(weight, grids[i], seen, errors);
  });
  return grids[std::ranges::min_element(noise) - noise.begin()];
}

std::vector<float> bias_correction(const Tensor& weight, const Grid& input,
                                   const ChannelStatistics& seen) {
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
