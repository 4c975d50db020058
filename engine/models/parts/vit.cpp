#include "engine/models/parts/vit.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/models/parts/graph_tail.h"
#include "engine/models/parts/transformer.h"

namespace boxcar {
namespace {

ValueId list(Layers& nn, const std::string& name, const Shape& values) {
  return nn.graph.constant(name, Tensor::list(values));
}

ValueId reshape(Layers& nn, const std::string& name, ValueId x, const Shape& shape) {
  return nn.graph.node(name, Reshape{}, {x, list(nn, name, shape)});
}

ValueId gather_tokens(Layers& nn, const std::string& name, ValueId x, const Shape& order) {
  return nn.graph.node(name, Gather{1}, {x, list(nn, name, order)});
}

/// Windows lie end to end, and each starts with its own copy of the learned tokens.
struct WindowOrder {
  WindowOrder(Size grid, int windows, int64_t learned)
      : places(static_cast<size_t>(grid.height) * grid.width) {
    const Size window = {grid.height / windows, grid.width / windows};
    length = learned + int64_t{window.height} * window.width;
    sources.reserve(length * windows * windows);
    for (int top = 0; top < grid.height; top += window.height) {
      for (int left = 0; left < grid.width; left += window.width) {
        for (int64_t token = 0; token < learned; ++token) sources.push_back(token);
        for (int64_t y = top; y < top + window.height; ++y) {
          for (int64_t x = left; x < left + window.width; ++x) {
            places[y * grid.width + x] = std::ssize(sources);
            sources.push_back(learned + y * grid.width + x);
          }
        }
      }
    }
  }

  int64_t length = 0;  ///< Of one window.
  Shape sources;       ///< For each place in the windows, its token.
  Shape places;        ///< For each patch, its place in the windows.
};

/// What is added to the patches and to the room before them. Registers have no position.
ValueId dinov2_embeddings(Layers& nn, const std::string& name, Size grid) {
  const ValueId table = nn.parameter(name + ".position_embeddings", 3);
  const int64_t cells = nn.graph.shape(table)[1] - 1;
  const auto side = static_cast<int>(std::lround(std::sqrt(static_cast<double>(cells))));
  require(cells > 0 && int64_t{side} * side == cells, name, ".position_embeddings has ", cells,
          " patches, which make no square; save the model as training left it");
  ValueIds parts = {
      nn.add(name, nn.parameter(name + ".cls_token", 3), some_tokens(nn, name, table, 0, 1))};
  if (nn.weights.has(name + ".register_tokens")) {
    parts.push_back(nn.parameter(name + ".register_tokens", 3));
  }
  parts.push_back(resize_positions(nn, name, some_tokens(nn, name, table, 1, cells), {side, side},
                                   list(nn, name, {grid.height, grid.width}), grid,
                                   /*antialias=*/true));
  return nn.graph.node(name, Concat{1}, parts);
}

}  // namespace

std::string vit_weight_name(std::string name) {
  for (const auto& [from, to] : {std::pair{".attention.attention.query.", ".attention.q_proj."},
                                 {".attention.attention.key.", ".attention.k_proj."},
                                 {".attention.attention.value.", ".attention.v_proj."},
                                 {".attention.output.dense.", ".attention.o_proj."},
                                 {".intermediate.dense.", ".mlp.fc1."},
                                 {".output.dense.", ".mlp.fc2."},
                                 {".layernorm_before.", ".norm1."},
                                 {".layernorm_after.", ".norm2."}}) {
    name = replaced(std::move(name), from, to);
  }
  return name;
}

Patches embed_patches(Layers& nn, const std::string& name, ValueId images, int64_t room) {
  const ValueId weight = nn.parameter(name + ".weight", 4);
  const Shape filter = nn.graph.shape(weight);
  if (filter[1] != 3 || filter[2] != filter[3]) {
    fail(Code::kUnsupported, name, " takes patches of ", filter[3], 'x', filter[2], " pixels with ",
         filter[1], " channels, and Boxcar builds square ones with 3; export the model to ONNX");
  }
  const Conv op{.window = {.stride = static_cast<int>(filter[2])}};
  const ValueId map = nn.graph.node(name, op, {images, weight, nn.parameter(name + ".bias", 1)});
  const ValueId cells = nn.graph.node(name, Transpose{{0, 2, 3, 1}}, {map});
  const ValueId tokens = reshape(nn, name, cells, {0, -1, filter[0]});
  const ValueId zero = nn.graph.constant(name, Tensor::zeros({}));
  return {map, nn.graph.node(name, Pad{},
                             {tokens, list(nn, name, {room, 0}), zero, list(nn, name, {1})})};
}

ValueId some_tokens(Layers& nn, const std::string& name, ValueId x, int64_t first, int64_t count) {
  return nn.graph.node(name, Slice{},
                       {x, list(nn, name, {first}), list(nn, name, {first + count}),
                        list(nn, name, {1}), list(nn, name, {})});
}

ValueId resize_positions(Layers& nn, const std::string& name, ValueId table, Size grid,
                         ValueId extent, Size example, bool antialias) {
  const int64_t channels = nn.graph.shape(table)[2];
  const ValueId cells = reshape(nn, name, table, {1, grid.height, grid.width, channels});
  // With antialias, torch has Pillow's filter, even where it enlarges.
  const Interpolate op{.mode = Interpolate::Mode::kCubic,
                       .axes = {1, 2},
                       .cubic_coefficient = antialias ? -0.5F : -0.75F,
                       .exclude_outside = antialias,
                       .antialias = antialias};
  GraphTail tail(nn.graph.graph(), name);
  const ValueId resized = tail.node(op, {cells, tail.floats({0}, {}), extent});
  nn.graph.state_type(resized, {1, example.height, example.width, channels});
  return reshape(nn, name, resized, {1, -1, channels});
}

ValueId vit_layer(Layers& nn, const std::string& layer, ValueId x, const VitLayer& options,
                  std::optional<int64_t> kept) {
  const std::string attention = layer + "attention";
  const auto project = [&](const std::string& name, ValueId input) {
    if (options.qkv_bias) return nn.linear(name, input);
    const ValueId weight = nn.parameter(name + ".weight", 2);
    const ValueId zeros =
        nn.graph.constant(name + ".bias", Tensor::zeros({nn.graph.shape(weight)[0]}));
    return nn.graph.node(name, Linear{}, {input, weight, zeros});
  };
  const auto wanted = [&](ValueId all) {
    return kept ? some_tokens(nn, layer, all, 0, *kept) : all;
  };
  // The passes fold the scale and the sum into the linear layer before them.
  const auto add_to = [&](ValueId sum, ValueId term, const std::string& scale) {
    if (options.layer_scale) {
      term = nn.graph.node(scale, Mul{}, {term, nn.parameter(scale + ".lambda1", 1)});
    }
    return nn.add(layer + "add", term, sum);
  };

  const ValueId normal = layer_norm(nn, layer + "norm1", x, options.epsilon);
  const ValueId mixed = nn.graph.node(
      attention, Attention{options.heads},
      {project(attention + ".q_proj", wanted(normal)), project(attention + ".k_proj", normal),
       project(attention + ".v_proj", normal)});
  x = wanted(x);
  x = add_to(x, nn.linear(attention + ".o_proj", mixed), layer + "layer_scale1");

  ValueId hidden =
      nn.linear(layer + "mlp.fc1", layer_norm(nn, layer + "norm2", x, options.epsilon));
  hidden = nn.activate(layer + "mlp", hidden, options.activation);
  return add_to(x, nn.linear(layer + "mlp.fc2", hidden), layer + "layer_scale2");
}

ValueIds build_windowed_dinov2(Layers& nn, const std::string& prefix, ValueId images,
                               const WindowedDinov2& options) {
  const std::string name = prefix + "embeddings";
  const std::string registers = name + ".register_tokens";
  const int64_t learned = 1 + (nn.weights.has(registers) ? nn.weights.shape(registers, 3)[1] : 0);
  nn.weights.discard(name + ".mask_token");
  const Patches patches = embed_patches(nn, name + ".patch_embeddings.projection", images, learned);
  const Shape shape = nn.graph.shape(patches.map);
  const int64_t channels = shape[1];
  const Size grid = {static_cast<int>(shape[2]), static_cast<int>(shape[3])};
  const WindowOrder order(grid, options.windows, learned);

  ValueId x = nn.graph.node(name, Add{}, {patches.tokens, dinov2_embeddings(nn, name, grid)});
  x = gather_tokens(nn, name, x, order.sources);
  // Each window is an image of the batch, or each image is one sequence. Neither moves a byte.
  const auto regroup = [&](const std::string& layer, int64_t length) {
    if (nn.graph.shape(x)[1] != length) x = reshape(nn, layer, x, {-1, length, channels});
  };

  ValueIds maps;
  maps.reserve(options.stages.size());
  const int last = options.stages.back();
  for (int i = 0; i <= last; ++i) {
    const std::string layer = cat(prefix, "encoder.layer.", i, '.');
    const bool gives_map = std::ranges::count(options.stages, i) > 0;
    regroup(layer, gives_map ? std::ssize(order.sources) : order.length);
    if (gives_map) {
      const std::string norm = prefix + "layernorm";
      ValueId map = gather_tokens(nn, norm, x, order.places);
      map = layer_norm(nn, norm, map, options.layer.epsilon);
      map = reshape(nn, norm, map, {0, grid.height, grid.width, channels});
      maps.push_back(nn.graph.node(norm, Transpose{{0, 3, 1, 2}}, {map}));
    }
    if (i < last) x = vit_layer(nn, layer, x, options.layer);
  }
  const int layers = nn.weights.count(prefix + "encoder.layer");
  for (int i = last; i < layers; ++i) nn.weights.discard(cat(prefix, "encoder.layer.", i, '.'));
  return maps;
}

}  // namespace boxcar
