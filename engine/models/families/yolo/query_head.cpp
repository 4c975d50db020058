// Ultralytics' RTDETRDecoder. parts/refining_decoder.h builds it from its weights' names, once its
// modules have been found to be the stock ones.

#include <algorithm>

#include "engine/models/families/yolo/cached_anchors.h"
#include "engine/models/families/yolo/heads.h"
#include "engine/models/parts/query_detector.h"
#include "engine/models/parts/refining_decoder.h"

namespace boxcar::yolo {
namespace {

constexpr int kMostDetections = 300;

Module& expect(Module& module, std::string_view kind) {
  if (module.kind() != kind) module.refuse(cat("stands where the stock head has a ", kind));
  return module;
}

const std::string& linear(Module& module) {
  if (module.kind() != "nn.NonDynamicallyQuantizableLinear") expect(module, "nn.Linear");
  return module.name();
}

const std::string& perceptron(Module& module) {
  expect(module, "MLP");
  for (Module* layer : module["layers"].children()) linear(*layer);
  if (module.has("act")) expect(module["act"], "nn.ReLU");
  if (module.has("out_norm")) expect(module["out_norm"], "nn.Identity");
  if (module.flag("sigmoid") || module.flag("residual"))
    module.refuse("has a sigmoid or a residual, which the stock head's lacks");
  return module.name();
}

Activation activation_of(const Module& module) {
  if (module.kind() == "nn.ReLU") return Activation::kRelu;
  if (module.kind() == "nn.SiLU") return Activation::kSilu;
  const Datum* approximate = module.find("approximate");
  if (module.kind() != "nn.GELU" || (approximate != nullptr && approximate->as_string() != "none"))
    module.refuse("is not an activation that Boxcar knows in a decoder");
  return Activation::kGelu;
}

DeformableLayer read_layer(Module& layer) {
  expect(layer, "DeformableTransformerDecoderLayer").ignore("dropout");
  Module& own = expect(layer["self_attn"], "nn.MultiheadAttention");
  Module& cross = expect(layer["cross_attn"], "MSDeformAttn");
  for (Module* part : {&own["out_proj"], &layer["linear1"], &layer["linear2"]}) linear(*part);
  for (const char* part : {"sampling_offsets", "attention_weights", "value_proj", "output_proj"})
    linear(cross[part]);
  const float epsilon = layer["norm1"].number("eps");
  for (const char* norm : {"norm1", "norm2", "norm3"}) {
    if (expect(layer[norm], "nn.LayerNorm").number("eps") != epsilon)
      layer.refuse("has norms of several epsilons");
  }
  DeformableLayer read = {.self_norm = "norm1",
                          .cross_attention = "cross_attn",
                          .cross_norm = "norm2",
                          .expand = "linear1",
                          .contract = "linear2",
                          .final_norm = "norm3",
                          .epsilon = epsilon};
  read.heads = own.integer("num_heads");
  read.sampling.heads = cross.integer("n_heads");
  read.activation = activation_of(layer["act"]);
  return read;
}

void read_layers(Module& head, RefiningDecoder& decoder) {
  Module& stack = expect(head["decoder"], "DeformableTransformerDecoder");
  const int last = stack.integer("eval_idx", 0);
  Module& layers = stack["layers"];
  decoder.layer = read_layer(layers["0"]);
  for (int i = 0; i <= last; ++i) {
    Module& layer = layers[cat(i)];
    const DeformableLayer own = read_layer(layer);
    const DeformableLayer& first = decoder.layer;
    if (own.heads != first.heads || own.sampling.heads != first.sampling.heads ||
        own.activation != first.activation || own.epsilon != first.epsilon) {
      layer.refuse("differs from the first layer");
    }
    decoder.steps.push_back({layer.name(), perceptron(head["dec_bbox_head"][cat(i)])});
  }
  decoder.classifier = linear(head["dec_score_head"][cat(last)]);
}

/// What only training runs. This also lets go of what is left of the lists' weights.
void ignore_the_rest(Module& head, size_t steps) {
  head.ignore("denoising_class_embed");
  head.ignore("dec_score_head");
  for (Module* list : {&head["decoder"]["layers"], &head["dec_bbox_head"]}) {
    for (size_t i = steps; list->has(cat(i)); ++i) list->ignore(cat(i));
  }
}

/// For an image of that size.
std::vector<Size> map_sizes(const GraphBuilder& graph, const ValueIds& maps, ValueId images,
                            Size size) {
  std::vector<Size> sizes;
  sizes.reserve(maps.size());
  for (const ValueId map : maps) {
    const auto stride =
        static_cast<int>(std::max<int64_t>(graph.shape(images)[2] / graph.shape(map)[2], 1));
    sizes.push_back({(size.height + stride - 1) / stride, (size.width + stride - 1) / stride});
  }
  return sizes;
}

}  // namespace

Network build_query_head(Module& head, const ValueIds& maps, const HeadContext& context) {
  const auto& [settings, inputs, info] = context;
  require(!settings.has("box_nms_thresh"), "box_nms_thresh: RT-DETR has no NMS; remove it");
  Layers& nn = head.nn;
  ValueIds levels(maps.size());
  for (size_t i = 0; i < maps.size(); ++i) levels[i] = head["input_proj"][cat(i)](maps[i]);

  const int queries = head.integer("num_queries", 1, kMostBoxes);
  const std::vector<Size> sizes =
      map_sizes(nn.graph, levels, inputs.images, settings.size("fixed_size").value_or(Size{}));
  int64_t cells = 0;
  for (const Size size : sizes) cells += int64_t{size.height} * size.width;
  Module& norm = expect(head["enc_output"]["1"], "nn.LayerNorm");
  RefiningDecoder decoder;
  decoder.selection = {.projection = linear(head["enc_output"]["0"]),
                       .norm = norm.name(),
                       .classifier = linear(head["enc_score_head"]),
                       .queries = static_cast<int>(std::min<int64_t>(queries, cells)),
                       .epsilon = norm.number("eps")};
  // A user's own transforms may end at any size.
  if (const Datum* anchors = head.find("cached_anchors");
      anchors != nullptr && !settings.has("transforms"))
    decoder.selection.proposals = cached_proposals(*anchors, sizes);
  decoder.first_box_head = perceptron(head["enc_bbox_head"]);
  decoder.position_head = perceptron(head["query_pos_head"]);
  if (head.flag("learnt_init_query"))
    decoder.learned_queries = expect(head["tgt_embed"], "nn.Embedding").name();
  read_layers(head, decoder);

  const auto [logits, boxes] = refine_queries(nn, decoder, join_maps(nn, head.name(), levels));
  ignore_the_rest(head, decoder.steps.size());
  Network network = select_queries(nn, settings, inputs, info, logits, boxes,
                                   {.scores = QueryEnding::Scores::kSigmoid,
                                    .most = std::min(queries, kMostDetections),
                                    .threshold = 0.25});
  info.evaluation_threshold = 0.001F;
  return network;
}

}  // namespace boxcar::yolo
