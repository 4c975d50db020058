#include "engine/quantize/statistics.h"

#include <atomic>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/graph/ops/axes.h"

namespace boxcar {
namespace {

constexpr int64_t kPieces = 8;

/// The values as blocks of [channels, run], of which each piece takes some.
struct Blocks {
  explicit Blocks(const ByChannel& values) : data(values.tensor.as<const float>()) {
    const TensorType& type = values.tensor.type;
    const size_t axis = axis_in(values.axis, type.shape.size());
    channels = type.shape[axis];
    if (type.elements() == 0) return;
    run = type.strides()[axis];
    count = type.elements() / (channels * run);
    if (axis > 0) count = count / type.shape[0] * values.rows;
    // Only some of a map's channels, which lie side by side, are ever a part with gaps.
    const Shape& strides = values.tensor.part_strides;
    step = strides.empty() ? channels * run : strides[3];
  }

  /// Calls `body(channel, value)`.
  template <class Body>
  void each(int64_t piece, const Body& body) const {
    for (int64_t block = piece * count / kPieces; block < (piece + 1) * count / kPieces; ++block) {
      const float* next = data + block * step;
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < run; ++i) body(c, *next++);
      }
    }
  }

  const float* data;
  int64_t channels = 0;
  int64_t run = 0;
  int64_t count = 0;
  int64_t step = 0;  ///< From a block to the next.
};

}  // namespace

void ChannelStatistics::add(const ByChannel& values) {
  const Blocks blocks(values);
  std::vector<std::vector<Channel>> pieces(kPieces, std::vector<Channel>(blocks.channels));
  parallel_for(kPieces, [&](int64_t piece, int) {
    blocks.each(piece, [channels = pieces[piece].data()](int64_t c, float value) {
      Channel& own = channels[c];
      own.all = {std::min(own.all.least, value), std::max(own.all.most, value)};
      own.sum += value;
      own.squares += double{value} * value;
    });
  });
  ChannelStatistics run;
  for (const std::vector<Channel>& piece : pieces) run.merge(piece);
  for (Channel& channel : run.channels_) channel.but_one = {};
  run.count_ = static_cast<double>(blocks.count * blocks.run);
  add(run);
}

void ChannelStatistics::add(const ChannelStatistics& other) {
  merge(other.channels_);
  count_ += other.count_;
}

void ChannelStatistics::merge(const std::vector<Channel>& others) {
  channels_.resize(std::max(channels_.size(), others.size()));
  for (size_t c = 0; c < others.size(); ++c) {
    const Channel& a = channels_[c];
    const Channel& b = others[c];
    channels_[c] = {
        {std::min(a.all.least, b.all.least), std::max(a.all.most, b.all.most)},
        {std::min({std::max(a.all.least, b.all.least), a.but_one.least, b.but_one.least}),
         std::max({std::min(a.all.most, b.all.most), a.but_one.most, b.but_one.most})},
        a.sum + b.sum,
        a.squares + b.squares};
  }
}

bool ChannelStatistics::is_sound() const {
  return count_ > 0 && std::ranges::all_of(channels_, [](const Channel& channel) {
           return std::isfinite(channel.squares) &&
                  std::isfinite(channel.all.most - channel.all.least);
         });
}

double ChannelStatistics::variance(int64_t channel) const {
  return std::max(0.0, channels_[channel].squares / count_ - mean(channel) * mean(channel));
}

void Clipping::add(const ByChannel& values, const Grid& grid) {
  const Blocks blocks(values);
  std::vector<std::pair<float, float>> ends;
  ends.reserve(blocks.channels);
  for (int64_t c = 0; c < blocks.channels; ++c) {
    ends.emplace_back(grid.scale(c) * static_cast<float>(-1 - grid.zero(c)),
                      grid.scale(c) * static_cast<float>(Grid::kLastCode + 1 - grid.zero(c)));
  }
  std::atomic<int64_t> beyond = 0;
  parallel_for(kPieces, [&](int64_t piece, int) {
    int64_t own = 0;
    blocks.each(piece, [&](int64_t c, float value) {
      own += value < ends[c].first || value > ends[c].second ? 1 : 0;
    });
    beyond += own;
  });
  clipped += static_cast<double>(beyond);
  all += static_cast<double>(blocks.count * blocks.run * blocks.channels);
}

}  // namespace boxcar
