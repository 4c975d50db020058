#pragma once

#include "engine/models/families/family.h"
#include "engine/models/parts/layers.h"

// DETR and the Table Transformer, on a plain ResNet or ResNeXt. The Table Transformer is DETR with
// each norm before its block, and so with one more norm at the end of the encoder.

namespace boxcar::detr {

/// transformers' DetrForObjectDetection and TableTransformerForObjectDetection.
Family family();
/// The checkpoints of facebookresearch/detr, and of microsoft/table-transformer, which is built on
/// that code.
Family original_family();

BuildNetwork build;
ReadPickledModel read_pickled;
ReadTransformersConfig read_config;

/// As the weights show. Fails if the setting `pre_norm` disagrees.
bool has_norms_before(const Weights& weights, SettingsReader& settings);

/// All that follows the backbone. With `norm_each_layer`, a decoder layer takes the normalised
/// output of the last.
Network build_head(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                   DetectorInfo& info, const Backbone& backbone, bool norm_each_layer);

}  // namespace boxcar::detr
