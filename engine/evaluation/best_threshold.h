#pragma once

#include <cstdint>
#include <span>
#include <vector>

// What a threshold on the score costs and gains. Precision is the share of detections that are
// right, recall the share of objects that are found, and F1 their harmonic mean.

namespace boxcar {

/// One category's detections over all photos, best first, each judged at IoU 0.50.
struct RankedDetections {
  struct Entry {
    float score = 0;
    bool right = false;
  };

  std::vector<Entry> entries;
  int64_t objects = 0;
};

struct OperatingPoint {
  float threshold = 0;  ///< A detection's score must beat it.
  double precision = 0;
  double recall = 0;
  double f1 = 0;
};

/// Each figure is the mean over the categories that have objects, and NaN if none has. One with
/// no detections has no precision to count, and if none has any, the precision is 0.
OperatingPoint operating_point(std::span<const RankedDetections> categories, float threshold);

/// The point with the best F1. Of the thresholds that give it, it has one with few digits. `least`
/// is the threshold that the detections were found at.
OperatingPoint best_operating_point(std::span<const RankedDetections> categories, float least);

}  // namespace boxcar
