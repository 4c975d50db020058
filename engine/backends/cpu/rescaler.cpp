#include "engine/backends/cpu/rescaler.h"

#include <limits>
#include <numeric>

#include "engine/backends/cpu/gemm_rows.h"

namespace boxcar::cpu {
namespace {

constexpr int64_t kBlock = 4 * simd::kWidestLanes;
// Longer tables of numbers would cost more to read than a last, partial vector does.
constexpr int64_t kLongestPeriod = 1024;
constexpr int64_t kRowsAtOnce = 8;

double at(const std::vector<float>& numbers, int64_t channel) {
  return numbers[numbers.size() > 1 ? channel : 0];
}

int64_t period_for(int64_t channels) {
  const int64_t whole = std::lcm(channels, channels == 1 ? 4 * kBlock : kBlock);
  return whole <= kLongestPeriod ? whole : channels;
}

}  // namespace

Meaning Meaning::of(const Grid* grid) {
  if (grid == nullptr) return {};
  Meaning codes{simd::Stored::kCodes, grid->scales, {}};
  for (int64_t c = 0; c < grid->channels(); ++c) {
    codes.biases.push_back(-grid->scale(c) * static_cast<float>(grid->zero(c)));
  }
  return codes;
}

std::vector<uint8_t> zero_pixels(const Grid& grid, int64_t channels, int64_t pixels) {
  std::vector<uint8_t> codes(pixels * channels);
  for (int64_t i = 0; i < std::ssize(codes); ++i) codes[i] = grid.zero(i % channels);
  return codes;
}

Rescaler::Rescaler(const Loops& loops, const Meaning& input, const std::optional<Meaning>& residual,
                   Activation activation, const Grid* output, bool adds_last) {
  const Meaning added = residual.value_or(Meaning());
  form_ = {input.stored, residual.has_value(), added.stored, Meaning::of(output).stored, activation,
           adds_last};
  loop_ = loops.codes.rescale_for(form_);
  const int64_t channels = std::max({std::ssize(input.scales), std::ssize(input.biases),
                                     std::ssize(added.scales), output ? output->channels() : 1});
  period_ = period_for(channels);

  const int64_t length = round_up(period_, simd::kWidestLanes);
  numbers_ = Tensor::zeros({7, length});
  const auto list = [&](int index) { return numbers_.as<float>() + index * length; };
  job_ = {list(0),    list(1), list(2), list(3),
          activation, list(4), list(5), adds_last ? list(6) : nullptr};
  const bool relu = activation == Activation::kRelu;
  const bool folds = output != nullptr && !adds_last && (relu || activation == Activation::kNone);
  const double unbounded = folds ? 0 : -std::numeric_limits<double>::infinity();
  for (int64_t i = 0; i < period_; ++i) {
    const int64_t c = i % channels;
    const double inverse = output != nullptr ? 1.0 / output->scale(c) : 1;
    const double zero = output != nullptr ? output->zero(c) : 0;
    const double factor = folds ? inverse : 1;
    const std::array numbers = {
        at(input.scales, c) * factor,
        (at(input.biases, c) + (adds_last ? 0 : at(added.biases, c))) * factor + (folds ? zero : 0),
        at(added.scales, c) * factor,
        relu ? zero : unbounded,
        inverse,
        zero,
        at(added.biases, c)};
    for (int index = 0; index < std::ssize(numbers); ++index) {
      list(index)[i] = static_cast<float>(numbers[index]);
    }
  }
}

void Rescaler::operator()(std::span<const simd::RescaleRow> rows, int64_t first_channel,
                          int64_t channels) const {
  loop_(job_, rows, first_channel, channels);
}

simd::RescaleRow Rescaler::advanced(const simd::RescaleRow& row, int64_t elements) const {
  const auto* residual = static_cast<const std::byte*>(row.residual);
  return {static_cast<const std::byte*>(row.input) + elements * bytes_of(form_.input),
          form_.has_residual ? residual + elements * bytes_of(form_.residual) : nullptr,
          static_cast<std::byte*>(row.output) + elements * output_bytes()};
}

void Rescaler::run(const simd::RescaleRow& start, int64_t elements) const {
  std::array<simd::RescaleRow, kRowsAtOnce> rows;
  for (int64_t done = 0; done < elements;) {
    const int64_t length = std::min(period_, elements - done);
    size_t count = 0;
    for (; count < rows.size() && done + length <= elements; done += length) {
      rows[count++] = advanced(start, done);
    }
    loop_(job_, {rows.data(), count}, 0, length);
  }
}

void Rescaler::spread(const simd::RescaleRow& start, int64_t elements) const {
  parallel_ranges(elements, round_up(kPieceFloats, period_),
                  [&](int64_t first, int64_t end) { run(advanced(start, first), end - first); });
}

Meaning float_sums(const Site& site) {
  const std::span<const float> bias = site.input(kBias).constant.values<const float>();
  return {simd::Stored::kFloats, {1}, {bias.begin(), bias.end()}};
}

Rescaler layer_ending(const Site& site, const Meaning& product, const Grid* output) {
  std::optional<Meaning> residual;
  if (site.node.inputs.size() == kResidual + 1) {
    residual = Meaning::of(site.input(kResidual).grid.get());
  }
  return {site.loops,          product, residual, *fused_activation(site.node.op), output,
          adds_last(site.node)};
}

}  // namespace boxcar::cpu
