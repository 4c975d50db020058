#include "server/tracking/motion.h"

#include <algorithm>
#include <cmath>

namespace boxcar {
namespace {

// Lengths are in sizes of the box.

/// How far a detector's box is from the truth, as variances.
constexpr float kCentreNoise = 0.05F * 0.05F;
constexpr float kSideNoise = 0.1F * 0.1F;
/// A box of another shape than was expected is often of an object that is partly hidden. Those
/// variances grow by this many times the share by which it differs.
constexpr float kShapeDoubt = 10;
/// The variance of a new object's speed, in sizes a second.
constexpr float kFirstSpeedVariance = 2.0F * 2.0F;
/// The variances that a second adds to the speed, to the centre apart from that, and to a side.
constexpr double kSpeedDrift = 0.04;
constexpr double kCentreDrift = 0.005;
constexpr double kSideDrift = 0.25;
/// What is fast changes its speed by more: the drift grows by this many times the speed's square.
constexpr float kAgility = 4;
/// A speed that is not seen again falls to 1/e in this time.
constexpr double kFadeSeconds = 20;
/// A longer step counts as this one, by which any speed has all but faded.
constexpr double kLongestStep = 60;

}  // namespace

// These are the moments of an Ornstein-Uhlenbeck process and of its integral, so two short steps
// come to the same as one long one.
MotionStep::MotionStep(double seconds) {
  const double time = std::min(seconds, kLongestStep);
  const double once = -std::expm1(-time / kFadeSeconds) * kFadeSeconds;
  const double twice = -std::expm1(-2 * time / kFadeSeconds) * kFadeSeconds / 2;
  const double wander = std::max(0.0, time - 2 * once + twice) * kFadeSeconds * kFadeSeconds;
  travel = static_cast<float>(once);
  fade = static_cast<float>(1 - once / kFadeSeconds);
  drift_variance = static_cast<float>(kCentreDrift * time);
  place_variance = static_cast<float>(kSpeedDrift * wander);
  covariance = static_cast<float>(kSpeedDrift * once * once / 2);
  speed_variance = static_cast<float>(kSpeedDrift * twice);
  side_variance = static_cast<float>(kSideDrift * time);
}

Motion::Motion(const Outline& first)
    : expected_(first),
      place_variance_(kCentreNoise),
      speed_variance_(kFirstSpeedVariance),
      side_variance_(kSideNoise) {}

void Motion::advance(const MotionStep& step) {
  const float pace =
      (speed_x_ * speed_x_ + speed_y_ * speed_y_) / (expected_.width * expected_.height);
  const float agility = 1 + kAgility * std::min(pace, kFirstSpeedVariance);
  expected_.x += speed_x_ * step.travel;
  expected_.y += speed_y_ * step.travel;
  speed_x_ *= step.fade;
  speed_y_ *= step.fade;
  const float carried = covariance_ + step.travel * speed_variance_;
  place_variance_ +=
      step.travel * (covariance_ + carried) + agility * step.place_variance + step.drift_variance;
  covariance_ = step.fade * carried + agility * step.covariance;
  speed_variance_ = step.fade * step.fade * speed_variance_ + agility * step.speed_variance;
  side_variance_ += step.side_variance;
}

void Motion::correct(const Outline& seen) {
  const float doubt = 1 + kShapeDoubt * (1 - likeness_of(expected_, seen));
  const float centre_noise = kCentreNoise * doubt;
  const float side_noise = kSideNoise * doubt;
  const float place_gain = place_variance_ / (place_variance_ + centre_noise);
  const float speed_gain = covariance_ / (place_variance_ + centre_noise);
  speed_x_ += speed_gain * (seen.x - expected_.x);
  speed_y_ += speed_gain * (seen.y - expected_.y);
  speed_variance_ = std::max(0.0F, speed_variance_ - speed_gain * covariance_);
  covariance_ = speed_gain * centre_noise;
  place_variance_ = place_gain * centre_noise;

  const float side_gain = side_variance_ / (side_variance_ + side_noise);
  side_variance_ = side_gain * side_noise;
  // A rotated box is taken as it was last seen: its sides swap when its angle wraps round.
  const Outline before = expected_;
  expected_ = seen;
  expected_.x = before.x + place_gain * (seen.x - before.x);
  expected_.y = before.y + place_gain * (seen.y - before.y);
  if (seen.length > 0) return;
  expected_.width = std::lerp(before.width, seen.width, side_gain);
  expected_.height = std::lerp(before.height, seen.height, side_gain);
}

float Motion::spread() const { return std::sqrt(place_variance_ + kCentreNoise) * size(); }

float Motion::size() const { return std::sqrt(expected_.width * expected_.height); }

}  // namespace boxcar
