#include "engine/batching/core_shares.h"

#include <algorithm>

namespace boxcar {
namespace {

// Small teams waste less at barriers, but each worker has its own activations, and a request on few
// cores is slow. So both grow with the root of the cores: 2 workers on 2 or 4, and 8 on 64.
int default_workers(int cores) {
  int workers = 1;
  while (2 * workers * workers <= cores) workers *= 2;
  return workers;
}

}  // namespace

CoreShares::CoreShares(int cores, int workers) : cores_(cores) {
  workers = workers > 0 ? std::min(workers, cores) : default_workers(cores);
  for (int split = 1; split < workers; split *= 2) splits_.push_back(split);
  splits_.push_back(workers);
}

CoreShares CoreShares::one_each(int workers) {
  if (workers == 0) workers = kWorkersOfADevice;
  CoreShares shares(workers, workers);
  shares.splits_ = {workers};
  return shares;
}

int CoreShares::split_for(size_t demand) const {
  int finest = splits_.front();
  for (const int split : splits_) {
    if (static_cast<size_t>(split) <= demand) finest = split;
  }
  return finest;
}

}  // namespace boxcar
