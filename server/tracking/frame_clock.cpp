#include "server/tracking/frame_clock.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace boxcar {
namespace {

constexpr double kAssumedStep = 1.0 / 30;
/// About four months, so that sums of steps stay finite.
constexpr double kLongestGap = 1e7;

}  // namespace

double FrameClock::step_to(double seconds) {
  if (!std::isfinite(seconds)) return usual_step();
  std::optional<double> from = std::exchange(last_, seconds);
  const std::optional<double> resumed = std::exchange(before_setback_, std::nullopt);
  if (resumed && seconds > *resumed) from = resumed;
  if (from && seconds < *from) before_setback_ = from;
  if (!from || seconds <= *from) return usual_step();
  const double step = std::min(seconds - *from, kLongestGap);
  steps_[count_++ % steps_.size()] = step;
  return step;
}

double FrameClock::usual_step() const {
  if (count_ == 0) return kAssumedStep;
  const size_t known = std::min(count_, steps_.size());
  auto sorted = steps_;
  std::ranges::sort(sorted);  // The unused ones are 0, and come first.
  return sorted[sorted.size() - known + (known - 1) / 2];
}

}  // namespace boxcar
