#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/models/parts/map_tokens.h"
#include "engine/models/parts/transformer.h"

namespace boxcar {

/// What the weights of a hybrid encoder do not say.
struct HybridEncoder {
  std::vector<int> attended;  ///< The level of each of its transformers.
  EncoderLayer layer;
  std::optional<SinePositions> positions;
  Activation activation = Activation::kSilu;  ///< Of the convolutions.
};

/// RT-DETR's encoder or D-FINE's, under `prefix` and with transformers' names: attention within
/// some levels, and then a way down the pyramid and back up. `maps` and the results are finest
/// first.
ValueIds build_hybrid_encoder(Layers& nn, const std::string& prefix, ValueIds maps,
                              const HybridEncoder& options);

}  // namespace boxcar
