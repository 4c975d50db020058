#include "server/tracking/tracker.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

#include "server/tracking/association.h"
#include "server/tracking/frame_clock.h"

namespace boxcar {
namespace {

/// Below this, boxes are mostly noise.
constexpr float kWeakestScore = 0.1F;
/// What is seen within this time of the first frame was there from the start.
constexpr double kStartSeconds = 0.5;
/// At most so many are kept without a box.
constexpr size_t kMostLost = 4096;

std::vector<Sighting> sightings_in(const Detections& found, float threshold) {
  std::vector<Sighting> sightings;
  sightings.reserve(found.size());
  for (size_t row = 0; row < found.size(); ++row) {
    const std::optional<Outline> outline = Outline::of(found, row);
    const float score = found.scores[row];
    if (!outline || !std::isfinite(score)) continue;
    sightings.push_back({.outline = *outline,
                         .score = score,
                         .label = found.label_ids.empty() ? 0 : found.label_ids[row],
                         .row = static_cast<int32_t>(row),
                         .is_strong = score >= threshold});
  }
  std::ranges::sort(sightings, {}, [](const Sighting& s) { return std::pair(s.outline.x, s.row); });
  return sightings;
}

}  // namespace

struct Tracker::State {
  void advance(double seconds) {
    const double step = clock.step_to(seconds);
    const MotionStep motion(step);
    for (Track& track : tracks) track.advance(motion, step);
    const double usual_step = clock.usual_step();
    std::erase_if(tracks, [&](const Track& track) { return track.is_gone(usual_step); });
    elapsed += step;
  }

  /// The better box gets the lower id.
  void confirm() {
    std::vector<Track*> ready;
    for (Track& track : tracks) {
      if (!track.id && track.deserves_id()) ready.push_back(&track);
    }
    std::ranges::sort(ready, {}, &Track::row);
    for (Track* track : ready) track->id = ++last_id;
  }

  void forget_longest_lost() {
    const auto lost = std::ranges::count(tracks, -1, &Track::row);
    if (static_cast<size_t>(lost) <= kMostLost) return;
    std::ranges::stable_sort(tracks, {}, [](const Track& track) {
      return std::pair(track.row < 0, track.missed_frames);
    });
    tracks.erase(tracks.end() - (lost - static_cast<std::ptrdiff_t>(kMostLost)), tracks.end());
  }

  FrameClock clock;
  std::vector<Track> tracks;
  double elapsed = 0;
  int64_t last_id = 0;
};

float Tracker::threshold_to_detect_at(float threshold, float least) {
  return std::min(threshold, std::max(kWeakestScore, least));
}

Tracker::Tracker() : state_(std::make_unique<State>()) {}
Tracker::~Tracker() = default;
Tracker::Tracker(Tracker&&) noexcept = default;
Tracker& Tracker::operator=(Tracker&&) noexcept = default;

void Tracker::update(double seconds, float threshold, Detections& found) {
  std::vector<Track>& tracks = state_->tracks;
  std::vector<Sighting> sightings = sightings_in(found, threshold);
  state_->advance(seconds);
  associate(tracks, sightings);
  state_->confirm();

  std::vector<char> kept(found.size());
  for (size_t row = 0; row < found.size(); ++row)
    kept[row] = found.scores[row] >= threshold ? 1 : 0;
  found.track_ids.assign(found.size(), std::nullopt);
  for (const Track& track : tracks) {
    if (!track.id || track.row < 0) continue;
    found.track_ids[track.row] = track.id;
    kept[track.row] = 1;
  }
  if (std::ranges::find(kept, 0) != kept.end()) found.keep_rows(kept);

  state_->forget_longest_lost();
  const bool is_start = state_->elapsed <= kStartSeconds;
  for (const Sighting& sighting : sightings) {
    if (sighting.is_strong && !sighting.is_taken) tracks.emplace_back(sighting, is_start);
  }
}

}  // namespace boxcar
