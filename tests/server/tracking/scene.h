#pragma once

#include <vector>

#include "server/tracking/tracker.h"

namespace boxcar {

/// A box, by its centre.
struct Thing {
  float x = 100;
  float y = 100;
  float score = 0.9F;
  int32_t label = 0;
  float width = 40;
  float height = 80;
};

using Ids = std::vector<int64_t>;
/// In Ids: a box that is kept without an id, and one that is dropped.
inline constexpr int64_t kNoId = 0;
inline constexpr int64_t kDropped = -1;

/// Shows frames to a Tracker, at a threshold of 0.25.
class Scene {
 public:
  Ids at(double seconds, const std::vector<Thing>& things) {
    Detections found;
    for (const auto& [x, y, score, label, width, height] : things) {
      found.boxes.push_back({x - width / 2, y - height / 2, x + width / 2, y + height / 2});
      found.scores.push_back(score);
      found.label_ids.push_back(label);
    }
    return show(seconds, found);
  }

  Ids show(double seconds, Detections found) {
    Ids ids(found.size(), kDropped);
    for (size_t row = 0; row < found.size(); ++row) found.labels.push_back(std::to_string(row));
    tracker_.update(seconds, 0.25F, found);
    for (size_t row = 0; row < found.size(); ++row) {
      ids[std::stoul(found.labels[row])] = found.track_ids.at(row).value_or(kNoId);
    }
    now_ = seconds;
    return ids;
  }

  /// Shows the same things in so many more frames, at 25 a second, and gives the last one's ids.
  Ids next(const std::vector<Thing>& things, int frames = 1) {
    Ids ids;
    for (int frame = 0; frame < frames; ++frame) ids = at(now_ + 0.04, things);
    return ids;
  }

 private:
  Tracker tracker_;
  double now_ = 0;
};

}  // namespace boxcar
