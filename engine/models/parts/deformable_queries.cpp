// The part of deformable_decoder.h that turns an encoder's cells into queries.

#include <cmath>
#include <tuple>
#include <utility>

#include "engine/models/parts/cell_table.h"
#include "engine/models/parts/deformable_decoder.h"
#include "engine/models/parts/transformer.h"

namespace boxcar {
namespace {

constexpr float kFirstSide = 0.05F;
constexpr float kLeast = 0.01F;
constexpr float kMost = 0.99F;

/// The centres of a map's rows, [h, 1, 1], and of its columns, [1, w, 1].
struct Centres {
  Centres(GraphTail& tail, ValueId map) {
    const auto along = [&](int64_t axis) {
      const ValueId extent = tail.node(Cast{}, {tail.node(ShapeOf{axis, axis + 1}, {map})});
      const ValueId middles = tail.node(Add{}, {places_along(tail, map, axis), tail.scalar(0.5F)});
      return tail.node(Binary{Binary::Kind::kDiv}, {middles, extent});
    };
    down = along(2);
    across = tail.node(Reshape{}, {along(3), tail.list({1, -1, 1})});
  }

  /// [h * w, 2 + rest]: each cell's x and y, and then `rest`.
  ValueId table(GraphTail& tail, std::vector<float> rest) const {
    rest.insert(rest.begin(), 2, 0);
    const int64_t columns = std::ssize(rest);
    const auto in_column = [&](ValueId centres, size_t column) {
      std::vector<float> chosen(columns);
      chosen[column] = 1;
      return tail.node(Mul{}, {centres, tail.floats({columns}, chosen)});
    };
    const ValueId line = tail.node(Add{}, {in_column(across, 0), tail.floats({columns}, rest)});
    return tail.node(Reshape{},
                     {tail.node(Add{}, {line, in_column(down, 1)}), tail.list({-1, columns})});
  }

  /// [h * w]: whether a box of that side there is inside.
  ValueId inside(GraphTail& tail, float side) const {
    const Compare greater{Compare::Kind::kGreater};
    const auto within = [&](ValueId centres) {
      const ValueId above = tail.node(greater, {centres, tail.scalar(kLeast)});
      const ValueId below = tail.node(greater, {tail.scalar(side < kMost ? kMost : 0), centres});
      return tail.node(Mul{}, {tail.node(Cast{}, {above}), tail.node(Cast{}, {below})});
    };
    return tail.node(Reshape{},
                     {tail.node(Mul{}, {within(down), within(across)}), tail.list({-1})});
  }

  ValueId down;
  ValueId across;
};

ValueId encode(Layers& nn, const QuerySelection& selection, ValueId tokens) {
  return layer_norm(nn, selection.norm, nn.linear(selection.projection, tokens), selection.epsilon);
}

/// [N, S], from [N, S, C].
ValueId rank(Layers& nn, GraphTail& tail, const QuerySelection& selection, ValueId tokens) {
  ValueId logits = nn.linear(selection.classifier, encode(nn, selection, tokens));
  if (selection.by_first_class) logits = tail.cut(logits, 2, 0, 1);
  return tail.node(Reduce{.kind = Reduce::Kind::kMax, .keep_axes = false},
                   {logits, tail.list({2})});
}

// Each of these two gives the cells' proposals [S, 4], and which of those are inside [S].

std::pair<ValueId, ValueId> exact_proposals(GraphTail& tail, const ValueIds& maps) {
  ValueIds boxes(maps.size());
  ValueIds flags(maps.size());
  for (size_t level = 0; level < maps.size(); ++level) {
    const Centres centres(tail, maps[level]);
    const float side = std::ldexp(kFirstSide, static_cast<int>(level));
    boxes[level] = centres.table(tail, {side, side});
    flags[level] = centres.inside(tail, side);
  }
  const ValueId proposals = tail.node(Concat{}, boxes);
  return {proposals, tail.node(Concat{}, flags)};
}

std::pair<ValueId, ValueId> given_proposals(GraphTail& tail, const Tensor& table, ValueId tokens) {
  const std::span<const float> boxes = table.values<const float>();
  std::vector<float> flags(table.dim(0));
  for (size_t cell = 0; cell < flags.size(); ++cell) flags[cell] = boxes[4 * cell] > 0 ? 1 : 0;
  // The graph is checked at a size that it never runs at, so the table has to stretch to any.
  const ValueId last = tail.scalar(static_cast<float>(table.dim(0) - 1));
  const ValueId places =
      tail.node(Binary{Binary::Kind::kMin}, {places_along(tail, tokens, 1), last});
  const ValueId rows =
      tail.node(Reshape{}, {tail.node(Cast{DType::kI64}, {places}), tail.list({-1})});
  const ValueId proposals = tail.node(
      Gather{}, {tail.floats(table.shape(), std::vector(boxes.begin(), boxes.end())), rows});
  return {proposals, tail.node(Gather{}, {tail.floats({table.dim(0)}, flags), rows})};
}

/// The cells' proposals [S, 4], moved to each padded image's own `centres`, and which of those
/// are inside: [N, S, 4] and [N, S].
std::pair<ValueId, ValueId> on_padded_images(GraphTail& tail, ValueId boxes, ValueId centres) {
  boxes = tail.node(Add{},
                    {tail.node(Pad{}, {centres, tail.list({0, 2}), tail.scalar(0), tail.list({2})}),
                     tail.node(Mul{}, {boxes, tail.floats({4}, {0, 0, 1, 1})})});
  const auto exceeds = [&](ValueId a, ValueId b) {
    return tail.node(Cast{}, {tail.node(Compare{Compare::Kind::kGreater}, {a, b})});
  };
  const ValueId within =
      tail.node(Mul{}, {exceeds(boxes, tail.scalar(kLeast)), exceeds(tail.scalar(kMost), boxes)});
  return {boxes, tail.node(Reduce{.kind = Reduce::Kind::kMin, .keep_axes = false},
                           {within, tail.list({2})})};
}

}  // namespace

ValueId cell_centres(Layers& nn, const std::string& name, const MapSequence& memory) {
  if (memory.padding) return memory.padding->centres;
  GraphTail tail(nn.graph.graph(), name);
  ValueIds tables;
  tables.reserve(memory.maps.size());
  for (const ValueId map : memory.maps) tables.push_back(Centres(tail, map).table(tail, {}));
  const ValueId all = tail.node(Reshape{}, {tail.node(Concat{}, tables), tail.list({1, -1, 2})});
  nn.graph.state_type(all, {1, nn.graph.shape(memory.tokens)[1], 2});
  return all;
}

ChosenCells choose_cells(Layers& nn, const MapSequence& memory, const QuerySelection& selection) {
  GraphBuilder& graph = nn.graph;
  GraphTail tail(graph.graph(), selection.classifier + ".topk");
  auto [proposals, inside] = selection.proposals
                                 ? given_proposals(tail, *selection.proposals, memory.tokens)
                                 : exact_proposals(tail, memory.maps);
  if (memory.padding)
    std::tie(proposals, inside) = on_padded_images(tail, proposals, memory.padding->centres);

  // All that are outside rank as a token of zeros does, so the memory itself is never masked.
  const Shape shape = graph.shape(memory.tokens);
  const ValueId outside_rank =
      selection.outside_last
          ? tail.scalar(-INFINITY)
          : rank(nn, tail, selection,
                 graph.constant(selection.projection, Tensor::zeros({1, 1, shape[2]})));
  const ValueId ranks =
      tail.node(Where{}, {tail.node(Cast{DType::kBool}, {inside}),
                          rank(nn, tail, selection, memory.tokens), outside_rank});
  const ValueId best = tail.nodes(TopK{}, {ranks, tail.list({selection.queries})}, 2)[1];

  const ValueId rows = tail.node(Unsqueeze{}, {best, tail.list({2})});
  const ValueId kept =
      memory.padding
          ? tail.node(Unsqueeze{}, {tail.node(GatherElements{1}, {inside, best}), tail.list({2})})
          : tail.node(Gather{}, {inside, rows});
  graph.state_type(kept, {shape[0], selection.queries, 1});
  const auto masked = [&](ValueId table, int64_t columns) {
    const ValueId product = tail.node(Mul{}, {table, kept});
    graph.state_type(product, {shape[0], selection.queries, columns});
    return product;
  };
  const ValueId tokens = tail.node(GatherNd{.batch_axes = 1}, {memory.tokens, rows});
  const ValueId chosen = memory.padding ? tail.node(GatherNd{.batch_axes = 1}, {proposals, rows})
                                        : tail.node(Gather{}, {proposals, best});
  return {encode(nn, selection, masked(tokens, shape[2])), masked(chosen, 4), kept};
}

ValueId first_boxes(Layers& nn, const std::string& name, const ChosenCells& cells, ValueId deltas) {
  const ValueId refined = refined_boxes(nn, name, cells.boxes, deltas);
  GraphTail tail(nn.graph.graph(), name);
  const ValueId boxes =
      tail.node(Where{}, {tail.node(Cast{DType::kBool}, {cells.inside}), refined, tail.scalar(1)});
  nn.graph.state_type(boxes, nn.graph.shape(refined));
  return boxes;
}

}  // namespace boxcar
