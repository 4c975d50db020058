#pragma once

#include <cstddef>
#include <vector>

namespace boxcar {

/// The ways in which the cores may be split between batches: whole, in halves, in quarters and so
/// on, down to one part for each worker. There are few on purpose, since kernels plan afresh for
/// each thread count. Immutable.
class CoreShares {
 public:
  /// With two, one's copies overlap the other's kernels. More would only make batches smaller.
  static constexpr int kWorkersOfADevice = 2;

  /// `workers` is cut to `cores`; 0 chooses a number.
  CoreShares(int cores, int workers);
  /// For a device: as if each worker had one core, and could have no more.
  static CoreShares one_each(int workers);

  int cores() const { return cores_; }
  int workers() const { return splits_.back(); }
  /// The numbers of parts, from 1 up to workers().
  const std::vector<int>& splits() const { return splits_; }

  /// The finest split that `demand` batches would keep busy.
  int split_for(size_t demand) const;
  /// A worker's threads under a split. The first workers get any cores left over.
  int threads(int split, int worker) const {
    return cores_ / split + (worker < cores_ % split ? 1 : 0);
  }
  int most_threads() const { return threads(splits_.front(), 0); }
  int fewest_threads() const { return cores_ / workers(); }

 private:
  int cores_;
  std::vector<int> splits_;
};

}  // namespace boxcar
