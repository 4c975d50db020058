#pragma once

#include "server/tracking/outline.h"

namespace boxcar {

/// What a step of time does to every track, worked out once a frame.
struct MotionStep {
  explicit MotionStep(double seconds);

  float travel;  ///< The seconds for which a speed counts, as it fades.
  float fade;    ///< The share of a speed that is left.
  /// What the step adds to the uncertainty.
  float drift_variance;  ///< The centre's, apart from what the speed brings.
  float place_variance;
  float covariance;
  float speed_variance;
  float side_variance;
};

/// A Kalman filter for one box, in seconds. The centre has a speed, which fades unless it is seen
/// again, and the sides drift. Variances are in units of the box's size, so one set serves both
/// axes and objects of any size.
class Motion {
 public:
  explicit Motion(const Outline& first);

  void advance(const MotionStep& step);
  void correct(const Outline& seen);

  const Outline& expected() const { return expected_; }
  /// The standard deviation, in pixels along each axis, of the next box's centre.
  float spread() const;
  /// The root of the box's area.
  float size() const;

 private:
  Outline expected_;
  float speed_x_ = 0;
  float speed_y_ = 0;
  float place_variance_;
  float covariance_ = 0;
  float speed_variance_;
  float side_variance_;
};

}  // namespace boxcar
