#pragma once

#include "engine/models/parts/refining_decoder.h"

namespace boxcar::rt_detr {

enum class Kind { kV1, kV2, kDFine };
/// Whose code ran the weights. DEIM's is the authors', but its heads have the decoder's activation.
enum class Origin { kTransformers, kAuthors, kDeim };

Kind kind_of(const Weights& weights);
/// How many layers the decoder was trained with.
int count_decoder_layers(const Weights& weights);

float read_layer_norm_epsilon(SettingsReader& settings);
/// Fails if the setting `key` has another count of layers than the weights.
void expect_layers(SettingsReader& settings, const std::string& key, int count);

/// The logits and the boxes, from the encoder's maps. Levels beyond those are made from the last
/// map, or outside transformers, each from the one before it.
Queries decode(Layers& nn, SettingsReader& settings, const ValueIds& maps, Origin origin);

/// D-FINE's layers, which refine a distribution for each side of a box. `quality` is the module
/// that corrects the logits by how sharp those are.
Queries refine_distributions(Layers& nn, const RefiningDecoder& decoder, const MapSequence& memory,
                             const std::string& quality);

}  // namespace boxcar::rt_detr
