#pragma once

#include <array>
#include <cstddef>
#include <optional>

namespace boxcar {

/// Turns the times that frames claim into steps that only go forward.
class FrameClock {
 public:
  /// The seconds since the last frame. A time that stands still, goes back or is no number counts
  /// as the usual step.
  double step_to(double seconds);

  /// The median of the last few steps.
  double usual_step() const;

 private:
  std::optional<double> last_;
  /// Where the clock was before the last frame set it back, in case that frame was a stray.
  std::optional<double> before_setback_;
  std::array<double, 5> steps_{};
  size_t count_ = 0;
};

}  // namespace boxcar
