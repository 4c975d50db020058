#include "server/tracking/track.h"

#include <algorithm>
#include <cmath>

namespace boxcar {
namespace {

/// Another label becomes the usual one after at most this many frames in a row.
constexpr int32_t kGreatestLead = 30;

/// Two boxes in a row that score this much confirm a track.
constexpr float kSureScore = 0.7F;
/// So do three or more whose scores sum to this, if the object has moved by this share of its size,
/// or was there from the start. What turns up from nowhere and stands still, with a middling score,
/// is seldom an object, and must stay for a long time.
constexpr float kEvidence = 1.2F;
constexpr float kTravel = 0.25F;
constexpr double kStaySeconds = 30;

/// A confirmed track is kept without a box for this long, or at a low rate for this many frames.
constexpr double kMemorySeconds = 2;
constexpr double kMemoryFrames = 3.5;
/// The same for one that is not confirmed, and has had more than one box.
constexpr double kTrialSeconds = 0.3;
constexpr double kTrialFrames = 2.5;
/// Weak boxes alone carry a track for this long, or it could rest on a shadow for ever.
constexpr double kWeakSeconds = 10;

/// How far both edges have gone one way. A box that only grows or shrinks has not moved.
float shift(float centre_change, float side_change) {
  return std::max(0.0F, std::abs(centre_change) - std::abs(side_change) / 2);
}

}  // namespace

Track::Track(const Sighting& first, bool from_start)
    : motion(first.outline),
      row(first.row),
      usual_label(first.label),
      last_label(first.label),
      origin(first.outline),
      last(first.outline),
      is_original(from_start),
      sure_hits(first.score >= kSureScore ? 1 : 0),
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
  last = sighting.outline;
  row = sighting.row;
  ++hits;
  sure_hits = sighting.is_strong && sighting.score >= kSureScore ? sure_hits + 1 : 0;
  missed_frames = 0;
  unseen_seconds = 0;
  if (sighting.is_strong) {
    evidence += sighting.score;
    weak_seconds = 0;
  }
  if (!id) {
    has_moved = std::hypot(shift(last.x - origin.x, last.width - origin.width),
                           shift(last.y - origin.y, last.height - origin.height)) >=
                kTravel * motion.size();
  }
  last_label = sighting.label;
  if (label_lead == 0) usual_label = last_label;
  label_lead = std::min(label_lead + (last_label == usual_label ? 1 : -1), kGreatestLead);
}

bool Track::deserves_id() const {
  if (row < 0 || weak_seconds > 0) return false;
  if (sure_hits >= 2) return true;
  if (hits < 3 || evidence < kEvidence) return false;
  return is_original || has_moved || age >= kStaySeconds;
}

bool Track::is_gone(double usual_step) const {
  if (id) return unseen_seconds > std::max(kMemorySeconds, kMemoryFrames * usual_step);
  if (hits == 1 && missed_frames > 0) return true;
  return unseen_seconds > std::max(kTrialSeconds, kTrialFrames * usual_step) && missed_frames > 0;
}

bool Track::takes_weak_boxes() const { return weak_seconds <= kWeakSeconds; }

}  // namespace boxcar
