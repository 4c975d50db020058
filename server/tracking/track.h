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
  /// `from_start` says that it was there when the video began.
  Track(const Sighting& first, bool from_start);

  void advance(const MotionStep& step, double seconds);
  void take(const Sighting& sighting);
  /// Whether it has just shown that it is an object, and no trick of the light.
  bool deserves_id() const;
  /// Whether it has been without a box for too long, at a frame every `usual_step` seconds.
  bool is_gone(double usual_step) const;
  bool takes_weak_boxes() const;
  bool answers_to(int32_t label) const { return label == usual_label || label == last_label; }

  Motion motion;
  TrackId id;
  int32_t row;  ///< Of its box in the frame in hand, or -1.
  int32_t usual_label;
  int32_t last_label;
  int32_t label_lead = 1;  ///< By how many frames the usual label leads the others.
  Outline origin;          ///< Its first box.
  Outline last;
  bool has_moved = false;  ///< Whether its last box is well away from its first.
  bool is_original;
  int64_t hits = 1;
  int64_t sure_hits;          ///< Of high-scoring boxes in a row.
  int64_t missed_frames = 0;  ///< Since it was last seen, without the frame in hand.
  float evidence;             ///< The sum of its strong boxes' scores.
  double age = 0;
  double unseen_seconds = 0;
  double weak_seconds = 0;  ///< Since its last strong box.
};

}  // namespace boxcar
