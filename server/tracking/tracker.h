#pragma once

#include <memory>

#include "engine/models/detections.h"

namespace boxcar {

/// Gives the objects of one video, camera or stream their ids. For one thread at a time.
class Tracker {
 public:
  /// The threshold to run the model at, for a user who asked for `threshold`: low-scoring boxes
  /// carry a track through occlusion. `least` is the lowest that the model takes.
  static float threshold_to_detect_at(float threshold, float least);

  Tracker();
  ~Tracker();
  Tracker(Tracker&&) noexcept;
  Tracker& operator=(Tracker&&) noexcept;

  /// Takes the next frame's detections, and fills in their `track_ids`. It drops those that neither
  /// beat `threshold` nor carry a track. `seconds` is the frame's own time, from any origin.
  void update(double seconds, float threshold, Detections& found);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace boxcar
