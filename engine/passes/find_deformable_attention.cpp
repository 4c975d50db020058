// Every exporter's spelling has a GridSample for each level, on values [N * heads, width, h, w] and
// a grid [N * heads, Q, points, 2], then a Concat, a product with the weights, and a sum. They
// differ in the reshapes, transposes and cuts around those, so only the effect of these is matched.

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/base/text.h"
#include "engine/passes/moved_elements.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

struct Match {
  int64_t images = 0;
  int64_t queries = 0;
  int64_t heads = 0;
  int64_t width = 0;
  int64_t points = 0;
  int64_t cells = 0;

  DeformableAttention op;
  ValueIds maps;  ///< What each level's GridSample reads.
  // These have the operator's order of elements, and its first two axes.
  ValueId values = 0;
  ValueId grid = 0;
  ValueId weights = 0;
};

class Matcher {
 public:
  explicit Matcher(const MovedElements& moves) : moves_(moves) {}

  /// The attention whose result, as [N, Q, heads * width], this is.
  std::optional<Match> ending_in(ValueId result) const {
    const Shape shape = moves_.shape(result);
    if (shape.size() != 3 || element_count(shape) == 0) return std::nullopt;
    const ValueId sums = moves_.sources(result).back();
    const Node* sum = moves_.producer(sums);
    const auto* reduce = sum != nullptr ? std::get_if<Reduce>(&sum->op) : nullptr;
    if (reduce == nullptr || reduce->kind != Reduce::Kind::kSum) return std::nullopt;
    const Node* product = moves_.producer(sum->inputs[0]);
    const Shape terms = moves_.shape(sum->inputs[0]);
    const int64_t images = shape[0];
    const int64_t queries = shape[1];
    const int64_t channels = shape[2];
    if (product == nullptr || !is_any_of<Mul>(product->op) || terms.size() != 4 ||
        terms[2] != queries || terms[0] % images != 0 || terms[0] * terms[1] != images * channels ||
        reduce->kept_shape(moves_.inputs_of(*sum)) != Shape{terms[0], terms[1], queries, 1} ||
        moves_.selection(result, sums) !=
            Selection({{images, channels * queries}, {queries, 1}, {channels, queries}})) {
      return std::nullopt;
    }
    for (size_t side = 0; side < 2; ++side) {
      Match match{images, queries, terms[0] / images, terms[1], terms[3]};
      if (moves_.shape(product->inputs[side]) == terms &&
          find_levels(samplers_of(product->inputs[side]), match) &&
          find_weights(product->inputs[1 - side], match)) {
        return match;
      }
    }
    return std::nullopt;
  }

 private:
  /// The node that computed `id`, if its elements have kept their order since.
  const Node* unmoved_source(ValueId id) const {
    const ValueId source = moves_.sources(id).back();
    const Selection all({{element_count(moves_.shape(source)), 1}});
    return moves_.selection(id, source) == all ? moves_.producer(source) : nullptr;
  }

  /// The GridSamples whose results, joined along their last axis, `samples` is.
  std::vector<const Node*> samplers_of(ValueId samples) const {
    const Shape joined = moves_.shape(samples);
    const Node* last = unmoved_source(samples);
    if (last == nullptr) return {};
    ValueIds parts = {samples};
    if (const auto* concat = std::get_if<Concat>(&last->op)) {
      const Shape shape = moves_.shape(last->outputs[0]);
      if (extent_of(shape, 0, axis_in(concat->axis, shape.size())) != extent_of(joined, 0, 3))
        return {};
      parts = last->inputs;
    }
    std::vector<const Node*> samplers;
    samplers.reserve(parts.size());
    for (const ValueId part : parts) {
      const Node* node = unmoved_source(part);
      const auto* op = node != nullptr ? std::get_if<GridSample>(&node->op) : nullptr;
      if (op == nullptr || op->nearest || op->align_corners ||
          op->outside != GridSample::Outside::kZeros) {
        return {};
      }
      const Shape shape = moves_.shape(node->outputs[0]);
      if (shape.size() != 4 || !std::equal(shape.begin(), shape.end() - 1, joined.begin()))
        return {};
      samplers.push_back(node);
    }
    return samplers;
  }

  /// The earliest source of `id` that is [images, rows, ...], with `length` elements in a row.
  std::optional<ValueId> table_before(ValueId id, int64_t images, int64_t rows,
                                      int64_t length) const {
    const ValueIds sources = moves_.sources(id);
    for (const ValueId source : std::views::reverse(sources)) {
      const Shape shape = moves_.shape(source);
      if (shape.size() > 2 && shape[0] == images && shape[1] == rows &&
          extent_of(shape, 2, shape.size()) == length) {
        return source;
      }
    }
    return std::nullopt;
  }

  /// From [N, Q, heads, length], `count` of each head's numbers as [N, heads, Q, count].
  static Selection heads_first(const Match& match, int64_t length, int64_t first, int64_t count) {
    const int64_t row = match.heads * length;
    return Selection({{match.images, match.queries * row},
                      {match.heads, length},
                      {match.queries, row},
                      {count, 1}},
                     first);
  }

  bool find_levels(const std::vector<const Node*>& samplers, Match& match) const {
    if (samplers.empty()) return false;
    const auto cells_of = [&](const Node* sampler) {
      return extent_of(moves_.shape(sampler->inputs[0]), 2, 4);
    };
    for (const Node* sampler : samplers) match.cells += cells_of(sampler);
    const int64_t channels = match.heads * match.width;
    const auto values = table_before(samplers[0]->inputs[0], match.images, match.cells, channels);
    const auto grid = table_before(samplers[0]->inputs[1], match.images, match.queries,
                                   match.heads * match.points * 2);
    if (!values || !grid) return false;
    match.values = *values;
    match.grid = *grid;

    int64_t first_cell = 0;
    int64_t first_point = 0;
    for (const Node* sampler : samplers) {
      const int64_t points = moves_.shape(sampler->outputs[0])[3];
      const Selection level(
          {{match.images, match.cells * channels}, {channels, 1}, {cells_of(sampler), channels}},
          first_cell * channels);
      if (moves_.selection(sampler->inputs[0], match.values) != level ||
          moves_.selection(sampler->inputs[1], match.grid) !=
              heads_first(match, 2 * match.points, 2 * first_point, 2 * points)) {
        return false;
      }
      match.op.points.push_back(static_cast<int>(points));
      match.maps.push_back(sampler->inputs[0]);
      first_cell += cells_of(sampler);
      first_point += points;
    }
    return true;
  }

  bool find_weights(ValueId factor, Match& match) const {
    const auto weights =
        table_before(factor, match.images, match.queries, match.heads * match.points);
    if (!weights) return false;
    match.weights = *weights;
    return moves_.shape(factor) ==
               Shape{match.images * match.heads, 1, match.queries, match.points} &&
           moves_.selection(factor, *weights) == heads_first(match, match.points, 0, match.points);
  }

  const MovedElements& moves_;
};

/// Makes the nodes that take the place of a match's last one.
class Replacement {
 public:
  Replacement(Graph& graph, const MovedElements& moves, const Node& last, std::vector<Node>& nodes)
      : graph_(graph), moves_(moves), last_(last), nodes_(nodes) {}

  void write(const Match& match) {
    // A plan reads these shapes without computing the maps.
    ValueIds sides;
    sides.reserve(match.maps.size());
    for (const ValueId map : match.maps)
      sides.push_back(add(ShapeOf{2, 4}, {map}, {DType::kI64, {2}}));
    const int64_t count = std::ssize(sides);
    const ValueId listed = add(Concat{}, sides, {DType::kI64, {2 * count}});
    const ValueId levels =
        add(Reshape{}, {listed, constant(Tensor::list({count, 2}))}, {DType::kI64, {count, 2}});

    const auto table = [&](ValueId id, int64_t rows, Shape shape) {
      shape.insert(shape.begin(), {0, 0});
      const ValueId wanted = constant(Tensor::list(shape));
      shape[0] = match.images;
      shape[1] = rows;
      return add(Reshape{}, {id, wanted}, f32(shape));
    };
    const ValueIds inputs = {
        table(match.values, match.cells, {match.heads * match.width}), levels,
        table(places_of(match.grid), match.queries, {match.heads, match.points, 2}),
        table(match.weights, match.queries, {match.heads, match.points})};
    nodes_.push_back({last_.name, match.op, inputs, last_.outputs});
  }

 private:
  ValueId constant(Tensor tensor) {
    return graph_.add_constant(cat(last_.name, ":constant"), std::move(tensor));
  }

  ValueId add(Op op, ValueIds inputs, TensorType type) {
    const std::string name = cat(last_.name, '.', name_of(op));
    graph_.values.push_back({name, std::move(type)});
    nodes_.push_back({name, std::move(op), std::move(inputs), {graph_.values.size() - 1}});
    return graph_.values.size() - 1;
  }

  bool is_number(ValueId id, double number) const {
    const Tensor& constant = graph_.values[id].constant;
    return constant.defined() && constant.type.elements() == 1 && number_of(constant) == number;
  }

  /// From a grid's -1 to 1, to 0 to 1. Nearly always the grid was made as 2 * places - 1.
  ValueId places_of(ValueId grid) {
    const Node* less = moves_.producer(grid);
    const auto* binary = less != nullptr ? std::get_if<Binary>(&less->op) : nullptr;
    const bool subtracts =
        binary != nullptr && binary->kind == Binary::Kind::kSub && is_number(less->inputs[1], 1);
    const Node* twice = subtracts ? moves_.producer(less->inputs[0]) : nullptr;
    for (size_t side = 0; side < 2 && twice != nullptr && is_any_of<Mul>(twice->op); ++side) {
      const ValueId places = twice->inputs[side];
      if (is_number(twice->inputs[1 - side], 2) && moves_.shape(places) == moves_.shape(grid))
        return places;
    }
    const TensorType type = f32(moves_.shape(grid));
    const ValueId half = constant(Tensor::floats({}, std::array{0.5F}));
    return add(Add{}, {add(Mul{}, {grid, half}, type), half}, type);
  }

  Graph& graph_;
  const MovedElements& moves_;
  const Node& last_;
  std::vector<Node>& nodes_;
};

}  // namespace

void find_deformable_attention(Graph& graph, const PassTarget& target) {
  const auto samples = [](const Node& node) { return is_any_of<GridSample>(node.op); };
  if (std::ranges::none_of(graph.nodes, samples)) return;
  std::optional<std::vector<Known>> known = infer_at_example(graph, target.compute);
  if (!known) return;
  const MovedElements moves(graph, *std::move(known));
  const Matcher matcher(moves);

  std::vector<Node> nodes;
  for (const Node& node : graph.nodes) {
    const auto match =
        is_any_of<Transpose>(node.op) ? matcher.ending_in(node.outputs[0]) : std::nullopt;
    if (match) {
      Replacement(graph, moves, node, nodes).write(*match);
    } else {
      nodes.push_back(node);
    }
  }
  graph.nodes = std::move(nodes);
}

}  // namespace boxcar
