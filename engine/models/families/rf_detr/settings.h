#pragma once

#include "engine/models/detector.h"
#include "engine/models/parts/vit.h"

namespace boxcar::rf_detr {

/// What the builder needs besides the weights.
struct Options {
  /// transformers' port ranks the cells at a map's edge last, and does not clip its boxes.
  bool as_transformers = false;
  Size size;
  WindowedDinov2 encoder;
  float projector_epsilon = 1e-6F;
  int layers = 0;
  int self_heads = 0;
  int cross_heads = 0;
  int queries = 0;
};

/// Checks the settings against the weights, and fills in `info`'s architecture and input. What no
/// setting says is as the stock size with those weights' shapes has it.
Options read_options(const Weights& weights, SettingsReader& settings, DetectorInfo& info);

}  // namespace boxcar::rf_detr
