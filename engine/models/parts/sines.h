#pragma once

#include <string>
#include <vector>

#include "engine/models/parts/layers.h"

namespace boxcar {

/// How DETR's relatives turn a coordinate from 0 to 1 into channels: a sine and a cosine by turns,
/// of ever longer waves.
struct Sines {
  /// The coordinates to take, in the result's order. Most models put y before x.
  std::vector<int> order;
  int64_t width = 128;  ///< Channels for each coordinate.
  double temperature = 10000;
};

/// From `places` [N, Q, coordinates] to [N, Q, width for each of `order`].
ValueId sine_embedding(Layers& nn, const std::string& name, ValueId places, const Sines& sines);

}  // namespace boxcar
