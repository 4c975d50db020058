#include <algorithm>
#include <array>

#include "engine/input/named_size.h"
#include "engine/models/families/yolos/yolos.h"
#include "engine/models/parts/query_detector.h"
#include "engine/models/parts/transformer.h"
#include "engine/models/parts/vit.h"

// Attention ignores the order of its tokens. Here the detection tokens come first, then the class
// token, and then the patches.

namespace boxcar::yolos {
namespace {

struct StockSize {
  const char* architecture;
  int64_t channels;
  int heads;
  Size image;  ///< What its position embeddings are for.
};

constexpr std::array<StockSize, 3> kStockSizes = {{{"yolos_tiny", 192, 3, {800, 1333}},
                                                   {"yolos_small", 384, 6, {512, 864}},
                                                   {"yolos_base", 768, 12, {800, 1344}}}};

/// Names the architecture, and gives a stock size's defaults to what its weights do not show.
std::string recognise_size(SettingsReader& settings, int64_t channels) {
  const auto stock = std::ranges::find(kStockSizes, channels, &StockSize::channels);
  if (stock == kStockSizes.end()) {
    require(settings.has("num_attention_heads") && settings.has("image_size"), "this YOLOS has ",
            channels,
            " channels, unlike a stock one; load the folder that has its config.json, or set "
            "num_attention_heads and image_size");
    return "yolos";
  }
  settings.fall_back("num_attention_heads", Datum::number(stock->heads));
  settings.fall_back("image_size", Datum::list({Datum::number(stock->image.height),
                                                Datum::number(stock->image.width)}));
  return stock->architecture;
}

/// The rows and columns of the position embeddings.
Size read_grid(SettingsReader& settings, int64_t patch, int64_t cells) {
  return settings.read("image_size", {}, [&](const Datum& value) {
    // transformers' list is the height and then the width.
    const auto side = [&](size_t i) {
      return static_cast<int>(value.as_list()[i].as_int(patch, kLongestSide));
    };
    const Size image = value.is_list() && value.as_list().size() == 2
                           ? Size{side(0), side(1)}
                           : parse_named_size(value, kLongestSide);
    const Size grid = {static_cast<int>(image.height / patch),
                       static_cast<int>(image.width / patch)};
    require(int64_t{grid.height} * grid.width == cells, value.to_string(), " makes ",
            int64_t{grid.height} * grid.width, " patches, but the weights have positions for ",
            cells, "; use the config.json that was saved with them");
    return grid;
  });
}

VitLayer read_layer(SettingsReader& settings, int64_t channels) {
  const VitLayer layer = {
      .heads = settings.integer("num_attention_heads", 1, 1, 1024),
      .activation = read_activation(settings, "hidden_act", "gelu"),
      .epsilon = settings.fraction("layer_norm_eps", 1e-12),
      .qkv_bias = settings.flag("qkv_bias", true),
  };
  require(channels % layer.heads == 0, "num_attention_heads: ", layer.heads,
          " does not divide the weights' ", channels,
          " channels; use the config.json that was saved with them");
  return layer;
}

}  // namespace

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  GraphBuilder& graph = nn.graph;
  const std::string name = "vit.embeddings";
  const std::string projection = name + ".patch_embeddings.projection";
  const std::string mid_name = "vit.encoder.mid_position_embeddings";
  const Shape filter = nn.weights.shape(projection + ".weight", 4);
  const int64_t channels = filter[0];
  info.architecture = recognise_size(settings, channels);
  check_architecture(settings, {"yolos", info.architecture});
  read_processor(settings, Processor::kYolos, info.input);
  const VitLayer options = read_layer(settings, channels);

  const int layers = std::max(nn.weights.count("vit.encoder.layer"), 1);
  const bool has_mid = nn.weights.has(mid_name);
  SettingsReader shown = settings.with_defaults(Source::kFound);
  require(shown.integer("num_hidden_layers", layers, 1, 1024) == layers,
          "num_hidden_layers: the weights have ", layers,
          "; use the config.json that was saved with them");
  require(shown.flag("use_mid_position_embeddings", has_mid) == has_mid,
          "use_mid_position_embeddings: the weights have ", has_mid ? "" : "no ", mid_name,
          "; use the config.json that was saved with them");

  const ValueId detection_tokens = nn.parameter(name + ".detection_tokens", 3);
  const ValueId first_table = nn.parameter(name + ".position_embeddings", 3);
  const int64_t queries = graph.shape(detection_tokens)[1];
  const int64_t cells = graph.shape(first_table)[1] - 1 - queries;
  const Size grid = read_grid(settings, filter[2], cells);

  const Patches patches = embed_patches(nn, projection, inputs.images, queries + 1);
  const Shape map = graph.shape(patches.map);
  const ValueId extent = graph.node(name, ShapeOf{2, 4}, {patches.map});
  // A table has the class token's position, the patches', and then the detection tokens'.
  const auto add_positions = [&](ValueId x, const std::string& node, ValueId table,
                                 std::optional<ValueId> tokens) {
    ValueId learned = graph.node(
        node, Concat{1},
        {some_tokens(nn, node, table, 1 + cells, queries), some_tokens(nn, node, table, 0, 1)});
    if (tokens) learned = nn.add(node, learned, *tokens);
    const ValueId resized =
        resize_positions(nn, node, some_tokens(nn, node, table, 1, cells), grid, extent,
                         {static_cast<int>(map[2]), static_cast<int>(map[3])}, /*antialias=*/false);
    return graph.node(node, Add{}, {x, graph.node(node, Concat{1}, {learned, resized})});
  };

  ValueId x = add_positions(
      patches.tokens, name, first_table,
      graph.node(name, Concat{1}, {detection_tokens, nn.parameter(name + ".cls_token", 3)}));
  for (int i = 0; i + 1 < layers; ++i) {
    x = vit_layer(nn, cat("vit.encoder.layer.", i, '.'), x, options);
    if (!has_mid) continue;
    const ValueId tables = nn.parameter(mid_name, 4);
    require(graph.shape(tables) == Shape{layers - 1, 1, 1 + cells + queries, channels}, mid_name,
            " does not fit the model's layers and positions; save one model's weights whole");
    const ValueId index = graph.constant(mid_name, Tensor::list({i}).reshaped({}));
    x = add_positions(x, mid_name, graph.node(mid_name, Gather{0}, {tables, index}), {});
  }
  nn.weights.discard(mid_name);  // A model of one layer has an empty one.
  x = vit_layer(nn, cat("vit.encoder.layer.", layers - 1, '.'), x, options, queries);
  x = layer_norm(nn, "vit.layernorm", x, options.epsilon);

  const ValueId logits = mlp(nn, "class_labels_classifier", x);
  const ValueId boxes =
      nn.activate("bbox_predictor", mlp(nn, "bbox_predictor", x), Activation::kSigmoid);
  Network network = select_queries(nn, settings, inputs, info, logits, boxes, {});
  network.stages.features = {patches.map};
  return network;
}

}  // namespace boxcar::yolos
