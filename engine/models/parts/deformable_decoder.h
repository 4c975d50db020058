#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/models/parts/layers.h"

// What the detectors with deformable attention share. Every result has a type, so that Layers can
// follow it. Places and boxes are fractions of the image, without any padding, and a box is its
// centre and its size.

namespace boxcar {

/// For images that do not fill their maps.
struct MapPadding {
  ValueId on_image;  ///< [N, S, 1]: 1, or 0 for a cell of the padding.
  ValueId centres;   ///< [N, S, 2]: each cell's x and y, which are above 1 on the padding.
  ValueId shares;    ///< [N, L, 2]: how much of each map's width and height is image.
};

/// Feature maps as one sequence, map by map and then row by row.
struct MapSequence {
  ValueIds maps;    ///< [N, C, h, w] each. Only their shapes are read.
  ValueId tokens;   ///< [N, S, C]
  ValueId extents;  ///< i64 [L, 2]: each map's height and width.
  std::optional<MapPadding> padding;
};

MapSequence join_maps(Layers& nn, const std::string& name, const ValueIds& maps);

/// [N or 1, S, 2]: the x and y of each cell's centre.
ValueId cell_centres(Layers& nn, const std::string& name, const MapSequence& memory);

/// What the weights of a deformable attention module do not say.
struct Sampling {
  int heads = 8;
  /// For each level. If it is empty, the levels share the weights' points evenly.
  std::vector<int> points;
  float offset_scale = 0.5F;  ///< Of a box's size, over its level's points.
  bool discrete = false;      ///< The nearest cell, as in RT-DETRv2's "discrete" method.
  bool projects = true;       ///< It has value_proj and output_proj. D-FINE's has neither.
};

/// The module `name`, with its sampling_offsets and attention_weights. `queries` [N or 1, Q, C]
/// include their positions. `references` are points [N or 1, Q, 2] or boxes [N or 1, Q, 4].
/// Gives [N, Q, C].
ValueId deformable_attention(Layers& nn, const std::string& name, ValueId queries,
                             ValueId references, const MapSequence& memory,
                             const Sampling& sampling);

/// A decoder layer's modules, by the names that follow its own, and what its weights do not say.
struct DeformableLayer {
  std::string self_attention = "self_attn";  ///< With either form of transformer.h's weights.
  std::string self_norm = "self_attn_layer_norm";
  std::string cross_attention = "encoder_attn";
  std::string cross_norm = "encoder_attn_layer_norm";
  /// D-FINE's linear layer, which weighs the two terms of the sum before `cross_norm`.
  std::string gate;
  std::string expand = "mlp.fc1";
  std::string contract = "mlp.fc2";
  std::string final_norm = "final_layer_norm";

  int heads = 8;  ///< Of the self-attention.
  Sampling sampling;
  Activation activation = Activation::kRelu;
  float epsilon = 1e-5F;  ///< Of the layer norms.
};

/// Self-attention, deformable attention and the feed-forward block, each with its norm after it.
/// `name` has no dot at its end. `x` and `positions` are [N or 1, Q, C]. Gives [N, Q, C].
ValueId deformable_decoder_layer(Layers& nn, const std::string& name, const DeformableLayer& layer,
                                 ValueId x, ValueId positions, ValueId references,
                                 const MapSequence& memory);

/// log(x / (1 - x)) for x from 0 to 1, with both terms at least `epsilon`.
ValueId inverse_sigmoid(Layers& nn, const std::string& name, ValueId x, float epsilon = 1e-5F);

/// sigmoid(deltas + inverse_sigmoid(boxes)), as most of these decoders refine their boxes.
ValueId refined_boxes(Layers& nn, const std::string& name, ValueId boxes, ValueId deltas,
                      float epsilon = 1e-5F);

/// How an encoder's cells compete to become the decoder's queries. Each cell proposes a box of 0.05
/// a side on the first map, and twice that on each next. A cell is outside if a number of its box
/// is not between 0.01 and 0.99, and its token then counts as zeros.
struct QuerySelection {
  std::string projection;  ///< A linear layer,
  std::string norm;        ///< the layer norm after it,
  std::string classifier;  ///< and the linear layer whose best logit ranks the cell.
  int queries = 300;
  bool by_first_class = false;  ///< Only the first logit counts, as in Deformable DETR.
  bool outside_last = false;    ///< Cells that are outside rank last, as in RF-DETR.
  float epsilon = 1e-5F;        ///< Of the norm.
  /// [S, 4], in place of the cells' exact boxes, for maps of one size. Zeros are a cell outside.
  std::optional<Tensor> proposals;
};

/// The best cells, best first. A box head need only run on these.
struct ChosenCells {
  ValueId features;  ///< [N, Q, C], after the projection and the norm.
  ValueId boxes;     ///< [N, Q, 4], as proposed. Zeros for a cell that is outside.
  ValueId inside;    ///< [N, Q, 1]: 1, or 0 for a cell that is outside.
};

/// A plan fails for an image that has fewer cells than queries.
ChosenCells choose_cells(Layers& nn, const MapSequence& memory, const QuerySelection& selection);

/// refined_boxes() of the proposed boxes. A cell that is outside has infinite logits, so ones.
ValueId first_boxes(Layers& nn, const std::string& name, const ChosenCells& cells, ValueId deltas);

}  // namespace boxcar
