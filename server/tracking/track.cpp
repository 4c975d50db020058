#include "server/tracking/track.h"

#include <algorithm>

namespace boxcar {
namespace {

/// Another label becomes the usual one after at most this many frames in a row.
constexpr int32_t kGreatestLead = 30;

}  // namespace

Track::Track(const Sighting& first)
    : motion(first.outline),
      row(first.row),
      usual_label(first.label),
      last_label(first.label),
      evidence(first.score) {}

void Track::advance(const MotionStep& step, double seconds) {
  motion.advance(step);
  if (row < 0) ++missed_frames;
  row = -1;
  age += seconds;
  unseen_seconds += seconds;
  weak_seconds += seconds;
}

void Track::take(const Sighting& sighting) {
  motion.correct(sighting.outline);
  row = sighting.row;
  ++hits;
  missed_frames = 0;
  unseen_seconds = 0;
  if (sighting.is_strong) {
    evidence += sighting.score;
    weak_seconds = 0;
  }
  last_label = sighting.label;
  if (label_lead == 0) usual_label = last_label;
  label_lead = std::min(label_lead + (last_label == usual_label ? 1 : -1), kGreatestLead);
}

}  // namespace boxcar
