#include <algorithm>
#include <cmath>

#include "engine/models/families/rf_detr/projector.h"
#include "engine/models/families/rf_detr/rf_detr.h"
#include "engine/models/families/rf_detr/settings.h"
#include "engine/models/parts/deformable_decoder.h"
#include "engine/models/parts/query_detector.h"
#include "engine/models/parts/sines.h"
#include "engine/models/parts/transformer.h"

namespace boxcar::rf_detr {
namespace {

ValueId list(Layers& nn, const std::string& name, const Shape& values) {
  return nn.graph.constant(name, Tensor::list(values));
}

/// [1, queries, C]: the first group of an embedding. The others are for training.
ValueId first_group(Layers& nn, const std::string& name, int64_t queries) {
  const Tensor table = nn.weights.take(name, 2);
  require(table.dim(0) >= queries, name, " has fewer rows than the model's ", queries,
          " queries; save one model's weights whole");
  const auto values = table.values<const float>().first(queries * table.dim(1));
  return nn.graph.constant(name, Tensor::floats({1, queries, table.dim(1)}, values));
}

/// The deltas move a centre in units of the box's size, and multiply the size by their exponential.
ValueId moved(Layers& nn, const std::string& name, ValueId boxes, ValueId deltas) {
  GraphBuilder& graph = nn.graph;
  const ValueIds box = graph.nodes(name, Split{2, 2}, {boxes, list(nn, name, {})});
  const ValueIds delta = graph.nodes(name, Split{2, 2}, {deltas, list(nn, name, {})});
  const ValueId shift = graph.node(name, Mul{}, {box[1], delta[0]});
  const ValueId growth = graph.node(name, Unary{Unary::Kind::kExp}, {delta[1]});
  return graph.node(
      name, Concat{2},
      {graph.node(name, Add{}, {shift, box[0]}), graph.node(name, Mul{}, {box[1], growth})});
}

/// Each query's box, which every decoder layer looks around.
ValueId reference_boxes(Layers& nn, const MapSequence& memory, const Options& options) {
  const int chosen =
      static_cast<int>(std::min<int64_t>(options.queries, nn.graph.shape(memory.tokens)[1]));
  const ChosenCells cells = choose_cells(nn, memory,
                                         {.projection = "transformer.enc_output.0",
                                          .norm = "transformer.enc_output_norm.0",
                                          .classifier = "transformer.enc_out_class_embed.0",
                                          .queries = chosen,
                                          .outside_last = options.as_transformers});
  const std::string head = "transformer.enc_out_bbox_embed.0";
  const ValueId proposals = moved(nn, head, cells.boxes, mlp(nn, head, cells.features));
  for (const char* groups :
       {"enc_output.", "enc_output_norm.", "enc_out_class_embed.", "enc_out_bbox_embed."}) {
    nn.weights.discard(cat("transformer.", groups));
  }

  const std::string name = "refpoint_embed.weight";
  const ValueId learned = first_group(nn, name, options.queries);
  const ValueId boxes = moved(nn, name, proposals, some_tokens(nn, name, learned, 0, chosen));
  if (chosen == options.queries) return boxes;

  // On a small image, the queries for which no cell is left take their embeddings as boxes.
  const int spare = options.queries - chosen;
  const auto padded = [&](ValueId x, int64_t before, int64_t after) {
    const ValueId zero = nn.graph.constant(name, Tensor::zeros({}));
    return nn.graph.node(name, Pad{},
                         {x, list(nn, name, {before, after}), zero, list(nn, name, {1})});
  };
  return nn.graph.node(
      name, Add{},
      {padded(boxes, 0, spare), padded(some_tokens(nn, name, learned, chosen, spare), chosen, 0)});
}

}  // namespace

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  const Options options = read_options(nn.weights, settings, info);
  // With one size, the position embeddings are resized once, as the model loads.
  nn.graph.state_type(inputs.images, {1, 3, options.size.height, options.size.width});
  info.takes_any_size = false;

  const ValueIds maps = build_windowed_dinov2(nn, kEncoder, inputs.images, options.encoder);
  const MapSequence memory =
      join_maps(nn, "transformer.memory", project(nn, maps, options.projector_epsilon));
  const ValueId references = reference_boxes(nn, memory, options);

  ValueId x = first_group(nn, "query_feat.weight", options.queries);
  const std::string head = "transformer.decoder.ref_point_head";
  const Sines sines = {.order = {1, 0, 2, 3}, .width = nn.graph.shape(x)[2] / 2};
  const ValueId positions = mlp(nn, head, sine_embedding(nn, head, references, sines));
  const DeformableLayer layer = {.self_norm = "norm1",
                                 .cross_attention = "cross_attn",
                                 .cross_norm = "norm2",
                                 .expand = "linear1",
                                 .contract = "linear2",
                                 .final_norm = "norm3",
                                 .heads = options.self_heads,
                                 .sampling = {.heads = options.cross_heads}};
  for (int i = 0; i < options.layers; ++i) {
    x = deformable_decoder_layer(nn, cat("transformer.decoder.layers.", i), layer, x, positions,
                                 references, memory);
  }
  x = nn.layer_norm("transformer.decoder.norm", x);

  const ValueId logits = nn.linear("class_embed", x);
  ValueId boxes = moved(nn, "bbox_embed", references, mlp(nn, "bbox_embed", x));
  if (!options.as_transformers) {  // The package lets no side be negative.
    const Tensor least = Tensor::floats({4}, std::vector<float>{-INFINITY, -INFINITY, 0, 0});
    boxes = nn.graph.node("bbox_embed", Binary{Binary::Kind::kMax},
                          {boxes, nn.graph.constant("bbox_embed", least)});
  }
  // The package keeps 300 whatever the count of queries.
  Network network = select_queries(
      nn, settings, inputs, info, logits, boxes,
      {.scores = QueryEnding::Scores::kSigmoid, .most = options.as_transformers ? 0 : 300});
  network.stages.features = memory.maps;
  return network;
}

}  // namespace boxcar::rf_detr
