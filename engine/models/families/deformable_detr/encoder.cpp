#include "engine/models/families/deformable_detr/encoder.h"

#include <utility>

#include "engine/models/parts/graph_tail.h"
#include "engine/models/parts/sines.h"
#include "engine/models/parts/transformer.h"

namespace boxcar::deformable_detr {
namespace {

constexpr int kNormGroups = 32;

/// Fills in the stages, and gives a map for each level.
ValueIds project_levels(Layers& nn, const Backbone& backbone, ValueIds& stages) {
  const auto module = [](int level) { return cat("model.input_proj.", level); };
  const auto filter = [&](int level) { return nn.weights.shape(module(level) + ".0.weight", 4); };
  const int levels = nn.weights.count("model.input_proj");
  int direct = 0;
  while (direct < levels && filter(direct)[2] == 1) ++direct;
  if (direct == 0 || direct > std::ssize(backbone.stages)) {
    fail(Code::kUnsupported, "its neck has ", direct, " convolutions of 1x1 for the backbone's ",
         backbone.stages.size(), " stages, unlike the stock one; export the model to ONNX");
  }
  stages.reserve(direct);
  for (auto stage = backbone.stages.end() - direct; stage != backbone.stages.end(); ++stage)
    stages.push_back(stage->value);

  ValueIds maps;
  maps.reserve(levels);
  for (int level = 0; level < levels; ++level) {
    ValueId x = level < direct ? stages[level] : level == direct ? stages.back() : maps.back();
    if (filter(level)[1] != nn.graph.shape(x)[1]) {
      fail(Code::kUnsupported, "its level ", level, " takes ", filter(level)[1],
           " channels, where the backbone's last stages give ", nn.graph.shape(x)[1],
           "; export a model on other stages to ONNX");
    }
    x = nn.conv(module(level) + ".0", x, {.stride = level < direct ? 1 : 2});
    const std::string norm = module(level) + ".1";
    maps.push_back(
        nn.graph.node(norm, GroupNorm{kNormGroups},
                      {x, nn.parameter(norm + ".weight", 1), nn.parameter(norm + ".bias", 1)}));
  }
  return maps;
}

/// Where the levels' cells lie, at whatever size the images have. B is the count of images if they
/// are padded, and otherwise 1. Each table is made for rows and for columns, and then spread.
class Cells {
 public:
  Cells(Layers& nn, const DetectorInputs& inputs, const ValueIds& maps, bool padded)
      : nn_(nn), inputs_(inputs), tail_(nn.graph.graph(), kName), padded_(padded) {
    levels_.reserve(maps.size());
    for (const ValueId map : maps) levels_.push_back({axis_of(map, 2), axis_of(map, 3)});
  }

  /// [B, S, C]: the sines of each cell's row and column, and its level's row of `embeddings`.
  ValueId positions(ValueId embeddings, const EncoderOptions& options) {
    const int64_t half = nn_.graph.shape(embeddings)[1] / 2;
    const auto sines = [&](const Axis& axis) {
      return sine_embedding(nn_, kName, places(axis, 1 + options.offset),
                            {{0}, half, options.temperature});
    };
    return for_each_level([&](const Level& level, int64_t index) {
      const ValueId own = node(Gather{0}, {embeddings, tail_.list({index})});
      return spread(Add{}, node(Add{}, {widened(sines(level.rows), 0, half), own}),
                    widened(sines(level.columns), half, 0));
    });
  }

  MapPadding padding() {
    return {.on_image = for_each_level([&](const Level& level, int64_t) {
              return spread(Mul{}, level.rows.on_image, level.columns.on_image);
            }),
            .centres = for_each_level([&](const Level& level, int64_t) {
              return spread(Add{}, widened(places(level.rows, 0.5F), 1, 0),
                            widened(places(level.columns, 0.5F), 0, 1));
            }),
            .shares = for_each_level([&](const Level& level, int64_t) {
              return node(Concat{2}, {divided(level.columns.used, level.columns.extent),
                                      divided(level.rows.used, level.rows.extent)});
            })};
  }

 private:
  static constexpr const char* kName = "model.position_embedding";

  struct Axis {
    ValueId extent = 0;    ///< [1]
    ValueId indices = 0;   ///< [1, extent, 1]
    ValueId used = 0;      ///< How many cells lie on the image.
    ValueId on_image = 0;  ///< [N, extent, 1], of padded images only.
  };
  struct Level {
    Axis rows;
    Axis columns;
  };

  ValueId node(Op op, ValueIds operands) {
    return nn_.graph.node(kName, std::move(op), std::move(operands));
  }
  ValueId divided(ValueId a, ValueId b) { return node(Binary{Binary::Kind::kDiv}, {a, b}); }
  ValueId extent_of(ValueId map, int64_t axis) {
    const ValueId extent = tail_.node(Cast{}, {tail_.node(ShapeOf{axis, axis + 1}, {map})});
    nn_.graph.state_type(extent, {1});
    return extent;
  }

  Axis axis_of(ValueId map, int64_t axis) {
    Axis made{.extent = extent_of(map, axis)};
    const ValueId count = tail_.node(Reshape{}, {made.extent, tail_.list({})});
    const ValueId range = tail_.node(Range{}, {tail_.scalar(0), count, tail_.scalar(1)});
    made.indices = tail_.node(Reshape{}, {range, tail_.list({1, -1, 1})});
    nn_.graph.state_type(made.indices, {1, nn_.graph.shape(map)[axis], 1});
    made.used = made.extent;
    if (!padded_) return made;

    // A cell is on the image if its first pixel is, as when the mask is shrunk to the nearest.
    const ValueId step = divided(extent_of(inputs_.images, axis), made.extent);
    ValueId size = node(Gather{1}, {node(Cast{}, {inputs_.sizes}), tail_.list({axis - 2})});
    size = node(Reshape{}, {size, tail_.list({-1, 1, 1})});
    const ValueId starts = node(Mul{}, {made.indices, step});
    made.on_image = node(Cast{}, {node(Compare{Compare::Kind::kGreater}, {size, starts})});
    made.used = node(Reduce{}, {made.on_image, tail_.list({1})});
    return made;
  }

  /// [B, extent, 1]: the place `within` each cell, as a fraction of the image.
  ValueId places(const Axis& axis, float within) {
    return divided(node(Add{}, {axis.indices, tail_.scalar(within)}), axis.used);
  }

  ValueId widened(ValueId table, int64_t before, int64_t after) {
    return node(Pad{}, {table, tail_.list({before, after}), tail_.scalar(0), tail_.list({2})});
  }

  /// [B, h, K] and [B, w, K] -> [B, h * w, K].
  ValueId spread(Op op, ValueId rows, ValueId columns) {
    const int64_t width = nn_.graph.shape(rows)[2];
    const ValueId grid = node(std::move(op), {node(Unsqueeze{}, {rows, tail_.list({2})}),
                                              node(Unsqueeze{}, {columns, tail_.list({1})})});
    return node(Reshape{}, {grid, tail_.list({0, -1, width})});
  }

  /// The levels' tables, end to end.
  template <class Make>
  ValueId for_each_level(const Make& make) {
    ValueIds tables;
    tables.reserve(levels_.size());
    for (const Level& level : levels_) tables.push_back(make(level, std::ssize(tables)));
    return tables.size() == 1 ? tables[0] : node(Concat{1}, tables);
  }

  Layers& nn_;
  const DetectorInputs& inputs_;
  GraphTail tail_;
  bool padded_;
  std::vector<Level> levels_;
};

}  // namespace

int64_t channels_of(const Weights& weights) { return weights.shape("model.level_embed", 2)[1]; }

Encoded encode(Layers& nn, const DetectorInputs& inputs, const Backbone& backbone,
               const EncoderOptions& options) {
  Encoded encoded;
  const ValueIds maps = project_levels(nn, backbone, encoded.stages);
  const ValueId embeddings = nn.parameter("model.level_embed", 2);
  require(nn.graph.shape(embeddings)[0] == std::ssize(maps), "the weights have projections for ",
          maps.size(), " levels, and embeddings for ", nn.graph.shape(embeddings)[0],
          "; save the whole model's state_dict()");

  MapSequence& memory = encoded.memory = join_maps(nn, "model.levels", maps);
  Cells cells(nn, inputs, maps, options.padded);
  if (options.padded) memory.padding = cells.padding();
  const ValueId positions = cells.positions(embeddings, options);
  const ValueId centres = cell_centres(nn, "model.encoder.centres", memory);

  const int layers = nn.weights.count("model.encoder.layers");
  for (int i = 0; i < layers; ++i) {
    const std::string layer = cat("model.encoder.layers.", i, '.');
    const ValueId placed = nn.graph.node(layer + "positions", Add{}, {memory.tokens, positions});
    ValueId x = deformable_attention(nn, layer + "self_attn", placed, centres, memory,
                                     {.heads = options.heads});
    x = nn.layer_norm(layer + "self_attn_layer_norm", nn.add(layer + "add", x, memory.tokens));
    memory.tokens = feed_forward(nn, layer, x, {.activation = options.activation});
  }
  return encoded;
}

}  // namespace boxcar::deformable_detr
