#pragma once

#include <string>

#include "engine/models/families/network.h"
#include "engine/models/parts/transformer.h"
#include "engine/models/settings/common_settings.h"

// What comes before the decoder in DETR and its relatives on a ResNet, under transformers' names.

namespace boxcar {

/// Today's name for a weight, from transformers 4's, and with either kind of ResNet.
std::string detr_weight_name(std::string name);

/// `own`, and the keys of the backbone, the heads, the activation and the image processor.
SettingKeys with_detr_keys(SettingKeys own);

Backbone build_detr_backbone(Layers& nn, SettingsReader& settings, ValueId images);

/// No weight shows the count of heads, so 8 is assumed at the stock width only.
int read_heads(SettingsReader& settings, const std::string& key, int64_t channels);

/// The image as a sequence, as ImageTokens defines it.
struct DetrMemory {
  ValueId tokens;
  ValueId positions;
  ValueId counts;
};

/// Projects the backbone's last `map`, and runs the encoder over its cells.
DetrMemory encode_image(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                        ValueId map, const FeedForward& block);

/// An nn.Embedding's rows, as [1, rows, C].
ValueId embedding_table(Layers& nn, const std::string& name);

/// Points [N, Q, 2] as boxes whose sides have logits of 0, so that a head's deltas alone set those.
ValueId as_boxes(Layers& nn, const std::string& name, ValueId points);

}  // namespace boxcar
