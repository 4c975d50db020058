#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/models/footprint.h"

namespace boxcar {

/// One pass's detection, in the whole image's pixels.
struct TileSighting {
  /// Of the part that lies in its pass's view.
  Footprint footprint() const;

  int pass = 0;
  int row = 0;  ///< Among that pass's detections.
  Corners view{};
  Corners box{};
  std::optional<RotatedBox> rotated_box;
  float score = 0;
  int32_t label_id = 0;
};

/// One object, as the passes saw it.
struct SightedObject {
  /// The best sighting of all of it, or if there is none, each of its pieces, best first.
  std::vector<int> parts;
  float score = 0;  ///< The best of all its sightings.
};

/// Works out which sightings are of one object. The objects come best first. `tile` is the longer
/// side of a tile.
std::vector<SightedObject> match_sightings(std::span<const TileSighting> sightings, Size image,
                                           int tile);

}  // namespace boxcar
