#include "engine/models/parts/deformable_decoder.h"

#include <numeric>

#include "engine/models/parts/cell_table.h"
#include "engine/models/parts/transformer.h"

namespace boxcar {
namespace {

/// `x`, with a row for each of the memory's images. That is free where it has them already.
ValueId for_each_image(Layers& nn, const std::string& name, ValueId x, const MapSequence& memory) {
  GraphTail tail(nn.graph.graph(), name);
  const ValueId images = tail.node(ShapeOf{0, 1}, {memory.tokens});
  const ValueId rows = tail.node(Expand{}, {x, tail.node(Concat{}, {images, tail.list({1, 1})})});
  Shape shape = nn.graph.shape(x);
  shape[0] = nn.graph.shape(memory.tokens)[0];
  nn.graph.state_type(rows, shape);
  return rows;
}

std::vector<int> points_of(const std::string& name, size_t levels, const Sampling& sampling,
                           int64_t samples) {
  std::vector<int> points = sampling.points;
  if (points.empty())
    points.assign(levels, static_cast<int>(samples / sampling.heads / static_cast<int>(levels)));
  const int64_t sum = std::accumulate(points.begin(), points.end(), int64_t{0});
  require(points.size() == levels && sum * sampling.heads == samples, name, " weighs ", samples,
          " places, which are not the points of ", sampling.heads, " heads on ", levels,
          " levels; use the config that these weights were trained with");
  return points;
}

/// [N, Q, heads, P, 2], from `offsets` [N, Q, heads * P * 2].
ValueId places_of(GraphTail& tail, ValueId offsets, ValueId references, bool are_boxes,
                  const MapSequence& memory, const Sampling& sampling,
                  const std::vector<int>& points) {
  std::vector<float> shares;  // Of a box's side, for each of a query's offsets.
  Shape sides;                // Or the extent, among the levels', that it counts cells of.
  for (int head = 0; head < sampling.heads; ++head) {
    for (int64_t level = 0; level < std::ssize(points); ++level) {
      for (int point = 0; point < points[level]; ++point) {
        shares.insert(shares.end(), 2, sampling.offset_scale / static_cast<float>(points[level]));
        sides.insert(sides.end(), {2 * level + 1, 2 * level});
      }
    }
  }
  const auto in_pairs = [&](ValueId x) {
    return tail.node(Reshape{}, {x, tail.list({0, 0, -1, 2})});
  };
  const auto on_maps = [&](ValueId on_image) {
    if (!memory.padding) return on_image;
    Shape columns = sides;  // An extent has the height first, and a share the width.
    for (int64_t& column : columns) column ^= 1;
    const ValueId all = tail.node(Reshape{}, {memory.padding->shares, tail.list({0, 1, -1})});
    return tail.node(Mul{}, {on_image, in_pairs(tail.node(Gather{2}, {all, tail.list(columns)}))});
  };
  ValueId places = 0;
  if (are_boxes) {
    // A pass folds these factors into the layer.
    offsets = tail.node(Mul{}, {offsets, tail.floats({std::ssize(shares)}, shares)});
    offsets = tail.node(Mul{}, {in_pairs(offsets), in_pairs(tail.cut(references, 2, 2, 2))});
    places = on_maps(tail.node(Add{}, {offsets, in_pairs(tail.cut(references, 2, 0, 2))}));
  } else {
    const ValueId extents = tail.node(Reshape{}, {memory.extents, tail.list({-1})});
    const ValueId cells = tail.node(Cast{}, {tail.node(Gather{}, {extents, tail.list(sides)})});
    offsets = tail.node(Mul{}, {offsets, tail.node(Unary{Unary::Kind::kReciprocal}, {cells})});
    places = tail.node(Add{}, {in_pairs(offsets), on_maps(in_pairs(references))});
  }
  return tail.node(Reshape{}, {places, tail.list({0, 0, sampling.heads, -1, 2})});
}

/// Each image has its own `queries`.
ValueId sample(Layers& nn, const std::string& name, ValueId queries, ValueId references,
               const MapSequence& memory, const Sampling& sampling) {
  GraphBuilder& graph = nn.graph;
  ValueId values =
      sampling.projects ? nn.linear(name + ".value_proj", memory.tokens) : memory.tokens;
  if (memory.padding) values = graph.node(name, Mul{}, {values, memory.padding->on_image});
  const ValueId offsets = nn.linear(name + ".sampling_offsets", queries);
  const ValueId logits = nn.linear(name + ".attention_weights", queries);
  const Shape shape = graph.shape(logits);
  const int64_t channels = graph.shape(values)[2];
  require(graph.shape(offsets)[2] == 2 * shape[2], name, " has ", graph.shape(offsets)[2],
          " offsets for ", shape[2], " places, and not two for each");
  require(channels % sampling.heads == 0, name, ": ", channels, " channels do not make ",
          sampling.heads, " heads");
  const std::vector<int> points = points_of(name, memory.maps.size(), sampling, shape[2]);

  GraphTail tail(graph.graph(), name);
  const ValueId places = places_of(tail, offsets, references, graph.shape(references)[2] == 4,
                                   memory, sampling, points);
  const ValueId by_head = tail.node(Reshape{}, {logits, tail.list({0, 0, sampling.heads, -1})});
  const ValueId mixed =
      tail.node(DeformableAttention{points, sampling.discrete},
                {values, memory.extents, places, tail.node(Softmax{}, {by_head})});
  graph.state_type(mixed, {shape[0], shape[1], channels});
  return sampling.projects ? nn.linear(name + ".output_proj", mixed) : mixed;
}

ValueId gated_sum(Layers& nn, const std::string& gate, ValueId a, ValueId b) {
  GraphBuilder& graph = nn.graph;
  const ValueId both = graph.node(gate, Concat{2}, {a, b});
  const ValueId shares = nn.activate(gate, nn.linear(gate, both), Activation::kSigmoid);
  const ValueIds terms = graph.nodes(
      gate, Split{2, 2},
      {graph.node(gate, Mul{}, {both, shares}), graph.constant(gate, Tensor::list({}))});
  return nn.add(gate, terms[0], terms[1]);
}

}  // namespace

MapSequence join_maps(Layers& nn, const std::string& name, const ValueIds& maps) {
  GraphTail tail(nn.graph.graph(), name);
  const Shape first = nn.graph.shape(maps.at(0));
  int64_t cells = 0;
  ValueIds sides;
  sides.reserve(maps.size());
  for (const ValueId map : maps) {
    const Shape shape = nn.graph.shape(map);
    require(shape[1] == first[1], name, ": one level has ", first[1], " channels, and another ",
            shape[1]);
    cells += shape[2] * shape[3];
    sides.push_back(tail.node(ShapeOf{2}, {map}));
  }
  const ValueId tokens = flatten_maps(tail, maps, first[1]);
  nn.graph.state_type(tokens, {first[0], cells, first[1]});
  return {maps, tokens, tail.node(Reshape{}, {tail.node(Concat{}, sides), tail.list({-1, 2})})};
}

ValueId deformable_attention(Layers& nn, const std::string& name, ValueId queries,
                             ValueId references, const MapSequence& memory,
                             const Sampling& sampling) {
  return sample(nn, name, for_each_image(nn, name, queries, memory), references, memory, sampling);
}

ValueId deformable_decoder_layer(Layers& nn, const std::string& name, const DeformableLayer& layer,
                                 ValueId x, ValueId positions, ValueId references,
                                 const MapSequence& memory) {
  const std::string own = name + ".";
  x = for_each_image(nn, name, x, memory);
  const auto placed = [&] { return nn.graph.node(own + "positions", Add{}, {x, positions}); };
  const ValueId queries = placed();
  ValueId mixed = attention(nn, own + layer.self_attention, layer.heads, {queries, queries, x});
  x = layer_norm(nn, own + layer.self_norm, nn.add(own + "add", mixed, x), layer.epsilon);

  mixed = sample(nn, own + layer.cross_attention, placed(), references, memory, layer.sampling);
  x = layer.gate.empty() ? nn.add(own + "add", mixed, x)
                         : gated_sum(nn, own + layer.gate, x, mixed);
  // A gate's norm keeps the usual epsilon, whatever the config says.
  x = layer.gate.empty() ? layer_norm(nn, own + layer.cross_norm, x, layer.epsilon)
                         : nn.layer_norm(own + layer.cross_norm, x);
  return feed_forward(nn, own, x,
                      {.first = layer.expand,
                       .second = layer.contract,
                       .norm = layer.final_norm,
                       .activation = layer.activation,
                       .epsilon = layer.epsilon});
}

ValueId inverse_sigmoid(Layers& nn, const std::string& name, ValueId x, float epsilon) {
  using enum Binary::Kind;
  GraphTail tail(nn.graph.graph(), name);
  const auto log_of = [&](ValueId term) {
    const ValueId least = tail.node(Binary{kMax}, {term, tail.scalar(epsilon)});
    return tail.node(Unary{Unary::Kind::kLog}, {tail.node(Binary{kMin}, {least, tail.scalar(1)})});
  };
  const ValueId rest = tail.node(Binary{kSub}, {tail.scalar(1), x});
  const ValueId logits = tail.node(Binary{kSub}, {log_of(x), log_of(rest)});
  nn.graph.state_type(logits, nn.graph.shape(x));
  return logits;
}

ValueId refined_boxes(Layers& nn, const std::string& name, ValueId boxes, ValueId deltas,
                      float epsilon) {
  const ValueId sum =
      nn.graph.node(name, Add{}, {deltas, inverse_sigmoid(nn, name, boxes, epsilon)});
  return nn.activate(name, sum, Activation::kSigmoid);
}

}  // namespace boxcar
