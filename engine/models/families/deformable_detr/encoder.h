#pragma once

#include "engine/models/families/network.h"
#include "engine/models/parts/deformable_decoder.h"

namespace boxcar::deformable_detr {

struct EncoderOptions {
  int heads = 8;
  Activation activation = Activation::kRelu;
  /// Of the cells' sines. The first cell of n is at (1 + offset) / n.
  double temperature = 10000;
  float offset = -0.5F;
  bool padded = false;  ///< The images may not fill their tensor.
};

struct Encoded {
  ValueIds stages;  ///< The backbone's maps that it takes.
  MapSequence memory;
};

/// How many channels the transformer has.
int64_t channels_of(const Weights& weights);

/// Projects the backbone's last stages, adds coarser levels, and runs the encoder over them all.
Encoded encode(Layers& nn, const DetectorInputs& inputs, const Backbone& backbone,
               const EncoderOptions& options);

}  // namespace boxcar::deformable_detr
