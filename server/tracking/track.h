#pragma once

#include <cstdint>

#include "server/tracking/motion.h"

namespace boxcar {

/// One box of the frame in hand.
struct Sighting {
  Outline outline;
  float score = 0;
  int32_t label = 0;
  int32_t row = 0;         ///< In the Detections.
  bool is_strong = false;  ///< Whether it beats the user's threshold.
  bool is_taken = false;
};

/// One object, over time.
struct Track {
  explicit Track(const Sighting& first);

  void advance(const MotionStep& step, double seconds);
  void take(const Sighting& sighting);
  bool answers_to(int32_t label) const { return label == usual_label || label == last_label; }

  Motion motion;
  TrackId id;
  int32_t row;  ///< Of its box in the frame in hand, or -1.
  int32_t usual_label;
  int32_t last_label;
  int32_t label_lead = 1;  ///< By how many frames the usual label leads the others.
  int64_t hits = 1;
  int64_t missed_frames = 0;  ///< Since it was last seen, without the frame in hand.
  float evidence;             ///< The sum of its strong boxes' scores.
  double age = 0;
  double unseen_seconds = 0;
  double weak_seconds = 0;  ///< Since its last strong box.
};

}  // namespace boxcar
