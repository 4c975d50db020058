#include "server/tracking/association.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "server/tracking/assignment.h"

namespace boxcar {
namespace {

/// The least overlap with where a track expects its box. A weak box is often no object at all.
constexpr float kStrongOverlap = 0.35F;
constexpr float kWeakOverlap = 0.4F;
/// A track that has been unseen for this long has half the claim to a box.
constexpr float kHalfClaimSeconds = 2;
/// A box of another class must be the same box under another name: a car that is called a truck
/// keeps its shape, and a rider has not the shape of the bicycle.
constexpr float kRenamedOverlap = 0.5F;
constexpr float kRenamedLikeness = 0.7F;
/// The least overlap with a track's box in the frame before.
constexpr float kLastOverlap = 0.3F;
/// With too little overlap, a box of a like shape may be this many standard deviations from where
/// it was expected, and at most this many of its sizes.
constexpr float kDeviations = 2.5F;
constexpr float kFarthest = 4;
constexpr float kDistantLikeness = 0.55F;
/// A box of another class that overlaps a track's box this much is that object again.
constexpr float kDuplicateOverlap = 0.8F;
/// A track weighs only its best few boxes, which bounds the memory for a heap of them.
constexpr size_t kMostChoices = 16;

/// The sightings whose centre's x is within `reach` of `x`.
std::span<Sighting> within(std::span<Sighting> sightings, float x, float reach) {
  const auto centre = [](const Sighting& sighting) { return sighting.outline.x; };
  return {std::ranges::lower_bound(sightings, x - reach, {}, centre),
          std::ranges::upper_bound(sightings, x + reach, {}, centre)};
}

/// A round that pairs by overlap.
struct ByOverlap {
  bool wants(const Track& track) const {
    return track.id.has_value() == confirmed && (strong || track.takes_weak_boxes());
  }
  /// A wider box that holds this one has its centre no farther off.
  float reach(const Track& track) const { return track.motion.expected().width / (2 * least()); }
  float least() const { return strong ? kStrongOverlap : kWeakOverlap; }

  float gain(const Track& track, const Sighting& sighting) const {
    const Outline& expected = track.motion.expected();
    const float overlap = overlap_of(expected, sighting.outline);
    if (overlap < least()) return 0;
    const float claim =
        overlap / (1 + static_cast<float>(track.unseen_seconds) / kHalfClaimSeconds);
    if (track.answers_to(sighting.label)) return claim;
    const bool is_renamed =
        overlap >= kRenamedOverlap && likeness_of(expected, sighting.outline) >= kRenamedLikeness;
    return is_renamed ? claim / 2 : 0;
  }

  bool confirmed;
  bool strong;
};

/// A round for what moves by its own size between frames, or has been hidden for a while.
struct ByDistance {
  bool wants(const Track&) const { return true; }
  float reach(const Track& track) const {
    return std::min(kDeviations * track.motion.spread(), kFarthest * track.motion.size());
  }

  float gain(const Track& track, const Sighting& sighting) const {
    if (!track.answers_to(sighting.label)) return 0;
    const Outline& expected = track.motion.expected();
    const float across = sighting.outline.x - expected.x;
    const float down = sighting.outline.y - expected.y;
    const float nearness = 1 - std::sqrt(across * across + down * down) / reach(track);
    if (nearness <= 0) return 0;
    const float likeness = likeness_of(expected, sighting.outline);
    return likeness >= kDistantLikeness ? nearness * likeness : 0;
  }

  bool strong = true;
};

/// A round for what has stopped short, or changes shape as it crosses the picture's edge.
struct ByLastBox {
  bool wants(const Track& track) const { return track.missed_frames == 0; }
  float reach(const Track& track) const {
    return std::abs(track.last.x - track.motion.expected().x) +
           track.last.width / (2 * kLastOverlap);
  }

  float gain(const Track& track, const Sighting& sighting) const {
    if (!track.answers_to(sighting.label)) return 0;
    const float overlap = overlap_of(track.last, sighting.outline);
    return overlap >= kLastOverlap ? overlap : 0;
  }

  bool strong = true;
};

template <class Round>
void pair_up(std::span<Track> tracks, std::span<Sighting> sightings, const Round& round) {
  const auto is_open = [&](const Sighting& sighting) {
    return !sighting.is_taken && sighting.is_strong == round.strong;
  };
  if (std::ranges::none_of(sightings, is_open)) return;
  std::vector<Pairing> pairings;
  pairings.reserve(2 * tracks.size());
  for (int32_t row = 0; row < std::ssize(tracks); ++row) {
    const Track& track = tracks[row];
    if (track.row >= 0 || !round.wants(track)) continue;
    const size_t first = pairings.size();
    for (Sighting& sighting : within(sightings, track.motion.expected().x, round.reach(track))) {
      const float gain = is_open(sighting) ? round.gain(track, sighting) : 0;
      const auto column = static_cast<int32_t>(&sighting - sightings.data());
      if (gain > 0) pairings.push_back({row, column, gain});
    }
    if (pairings.size() - first <= kMostChoices) continue;
    const std::span choices = std::span(pairings).subspan(first);
    std::ranges::nth_element(choices, choices.begin() + kMostChoices, std::greater(),
                             &Pairing::gain);
    pairings.resize(first + kMostChoices);
  }
  if (pairings.empty()) return;
  const std::vector<int32_t> columns = best_assignment(
      static_cast<int32_t>(tracks.size()), static_cast<int32_t>(sightings.size()), pairings);
  for (size_t row = 0; row < tracks.size(); ++row) {
    if (columns[row] == kUnpaired) continue;
    tracks[row].take(sightings[columns[row]]);
    sightings[columns[row]].is_taken = true;
  }
}

/// NMS within each class leaves an object that might be of two classes with two boxes. The one that
/// a track has, or else the better, stands for it. The other is marked as taken, and gets no id.
void set_aside_duplicates(std::span<Sighting> sightings) {
  std::vector<Sighting*> duplicates;
  for (Sighting& sighting : sightings) {
    if (sighting.is_taken || !sighting.is_strong) continue;
    const auto stands_for_it = [&](const Sighting& other) {
      return other.label != sighting.label &&
             (other.is_taken || (other.is_strong && other.row < sighting.row)) &&
             overlap_of(sighting.outline, other.outline) >= kDuplicateOverlap;
    };
    if (std::ranges::any_of(within(sightings, sighting.outline.x, sighting.outline.width / 4),
                            stands_for_it)) {
      duplicates.push_back(&sighting);
    }
  }
  for (Sighting* sighting : duplicates) sighting->is_taken = true;
}

}  // namespace

void associate(std::span<Track> tracks, std::span<Sighting> sightings) {
  pair_up(tracks, sightings, ByOverlap{.confirmed = true, .strong = true});
  pair_up(tracks, sightings, ByOverlap{.confirmed = true, .strong = false});
  pair_up(tracks, sightings, ByOverlap{.confirmed = false, .strong = true});
  set_aside_duplicates(sightings);
  pair_up(tracks, sightings, ByDistance{});
  pair_up(tracks, sightings, ByLastBox{});
  pair_up(tracks, sightings, ByOverlap{.confirmed = false, .strong = false});
}

}  // namespace boxcar
