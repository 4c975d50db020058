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
  }

  /// Calls `body(channel, value)`.
  template <class Body>
  void each(int64_t piece, const Body& body) const {
    const float* next = data + piece * count / kPieces * channels * run;
    for (int64_t block = piece * count / kPieces; block < (piece + 1) * count / kPieces; ++block) {
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < run; ++i) body(c, *next++);
      }
    }
  }

  const float* data;
  int64_t channels = 0;
  int64_t run = 0;
  int64_t count = 0;
};

}  // namespace

void Statistics::add(const ByChannel& values) {
  const Blocks blocks(values);
  std::vector<Statistics> pieces(kPieces);
  parallel_for(kPieces, [&](int64_t piece, int) {
    std::vector<Channel>& channels = pieces[piece].channels_;
    channels.resize(blocks.channels);
    blocks.each(piece, [own = channels.data()](int64_t c, float value) {
      own[c] = {std::min(own[c].least, value), std::max(own[c].most, value), own[c].sum + value,
                own[c].squares + double{value} * value};
    });
  });
  for (const Statistics& piece : pieces) add(piece);
  count_ += static_cast<double>(blocks.count * blocks.run);
}

void Statistics::add(const Statistics& other) {
  channels_.resize(std::max(channels_.size(), other.channels_.size()));
  for (size_t c = 0; c < other.channels_.size(); ++c) {
    const Channel& more = other.channels_[c];
    Channel& own = channels_[c];
    own = {std::min(own.least, more.least), std::max(own.most, more.most), own.sum + more.sum,
           own.squares + more.squares};
  }
  count_ += other.count_;
}

bool Statistics::is_sound() const {
  return count_ > 0 && std::ranges::all_of(channels_, [](const Channel& channel) {
           return std::isfinite(channel.squares) && std::isfinite(channel.most - channel.least);
         });
}

double Statistics::variance(int64_t channel) const {
  return std::max(0.0, channels_[channel].squares / count_ - mean(channel) * mean(channel));
}

void Clipping::add(const ByChannel& values, const Grid& grid) {
  const Blocks blocks(values);
  std::vector<std::pair<float, float>> ends;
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
