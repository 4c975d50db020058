#pragma once

#include <string>
#include <vector>

#include "engine/models/parts/deformable_decoder.h"

// RT-DETR's decoder, as transformers, its authors and Ultralytics have it: the best cells become
// the queries, and each layer looks where the last one put their boxes.

namespace boxcar {

struct RefiningDecoder {
  /// The modules of one layer.
  struct Step {
    std::string layer;
    std::string box_head;
  };

  QuerySelection selection;
  std::string first_box_head;
  std::string learned_queries;  ///< An embedding, in place of the cells' features. May be empty.
  std::string position_head;
  DeformableLayer layer;
  std::vector<Step> steps;  ///< Up to the one that predicts.
  std::string classifier;   ///< That step's.
  /// Between the layers of the heads that give boxes and positions.
  Activation head_activation = Activation::kRelu;
};

struct Queries {
  ValueId features;  ///< [N or 1, Q, C], or at the end the logits.
  ValueId boxes;     ///< [N, Q, 4]
};

/// What the first layer gets.
Queries first_queries(Layers& nn, const RefiningDecoder& decoder, const MapSequence& memory);

/// The logits and the boxes.
Queries refine_queries(Layers& nn, const RefiningDecoder& decoder, const MapSequence& memory);

}  // namespace boxcar
