#pragma once

#include <string>

#include "engine/models/parts/layers.h"

// A feature map as a sequence of its cells, at whatever size it has. Every result has a type.

namespace boxcar {

/// [N, h * w, C]. It moves no bytes of a map that is channels-last.
ValueId map_to_tokens(Layers& nn, const std::string& name, ValueId map);

/// From the cells of `like`, in order and each with its channels last, to a map of that shape.
ValueId tokens_to_map(Layers& nn, const std::string& name, ValueId tokens, ValueId like);

struct SinePositions {
  double temperature = 10000;
  /// Counts the cells as if the map's height were its width, as the authors' RT-DETR does.
  bool sides_exchanged = false;
};

/// [1, h * w, C]: the sines and the cosines of each cell's row, and then those of its column.
ValueId sine_positions(Layers& nn, const std::string& name, ValueId map,
                       const SinePositions& options);

}  // namespace boxcar
