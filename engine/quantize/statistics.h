#pragma once

#include <vector>

#include "engine/graph/ops/quantize.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

/// The first `rows` of a tensor of floats, by the channels along `axis`.
struct ByChannel {
  const TensorView& tensor;
  int64_t axis;
  int64_t rows;
};

/// What each channel of a value has held. Its size does not grow with what it has seen.
class ChannelStatistics {
 public:
  /// Zero is within every one.
  struct Ends {
    double width() const { return double{most} - least; }

    float least = 0;
    float most = 0;
  };
  struct Channel {
    Ends all;
    Ends but_one;  ///< Without the run that set each end.
    double sum = 0;
    double squares = 0;
  };

  /// One run's values, on the current ThreadScope's threads; the result does not depend on their
  /// number.
  void add(const ByChannel& values);
  void add(const ChannelStatistics& other);

  /// Whether it has seen any numbers, and only finite ones.
  bool is_sound() const;
  const std::vector<Channel>& channels() const { return channels_; }
  double count() const { return count_; }
  double mean(int64_t channel) const { return channels_[channel].sum / count_; }
  double variance(int64_t channel) const;

 private:
  void merge(const std::vector<Channel>& others);

  std::vector<Channel> channels_;
  double count_ = 0;  ///< In each channel.
};

/// How many values lie more than a step beyond a grid's ends, of how many.
struct Clipping {
  void add(const ByChannel& values, const Grid& grid);
  double share() const { return all > 0 ? clipped / all : 0; }

  double clipped = 0;
  double all = 0;
};

}  // namespace boxcar
