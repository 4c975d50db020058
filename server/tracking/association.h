#pragma once

#include <span>

#include "server/tracking/track.h"

namespace boxcar {

/// Gives each track the sighting that is its object, if there is one. Afterwards a strong sighting
/// that is not taken is a new object. `sightings` is sorted by x.
void associate(std::span<Track> tracks, std::span<Sighting> sightings);

}  // namespace boxcar
