#include "engine/models/onnx/score_path.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace boxcar {
namespace {

/// Or rounds.
bool only_reshapes(const Op& op) {
  return is_any_of<Cast, Expand, Flatten, Quantize, Reshape, Squeeze, Transpose, Unsqueeze>(op);
}

/// The inputs whose elements a node passes on.
ValueIds passed_on(const Node& node) {
  if (is_any_of<Concat, Mul>(node.op)) return node.inputs;
  if (is_any_of<ScatterElements, ScatterNd>(node.op)) return {node.inputs[0], node.inputs[2]};
  if (is_any_of<Where>(node.op)) return {node.inputs[1], node.inputs[2]};
  const bool picks =
      is_any_of<Gather, GatherElements, GatherNd, Pad, Reduce, Slice, Split, TopK>(node.op);
  const auto* unary = std::get_if<Unary>(&node.op);
  const bool is_root = unary != nullptr && unary->kind == Unary::Kind::kSqrt;  // As in FCOS.
  return picks || is_root || only_reshapes(node.op) ? ValueIds{node.inputs[0]} : ValueIds{};
}

bool is_sigmoid(const Op& op) {
  const auto* activate = std::get_if<Activate>(&op);
  return activate != nullptr && activate->activation == Activation::kSigmoid;
}

/// What a value is, before any changes of dtype or shape.
ValueId source_of(const Graph& graph, const std::vector<int>& producers, ValueId id) {
  while (producers[id] >= 0 && only_reshapes(graph.nodes[producers[id]].op)) {
    id = graph.nodes[producers[id]].inputs[0];
  }
  return id;
}

/// To five decimals, which gives back the score that a logit was made from.
float score_of(float logit) {
  return static_cast<float>(std::round(1e5 / (1 + std::exp(-static_cast<double>(logit)))) / 1e5);
}

/// Puts nodes at the start of the graph, which make `logit` from `score`.
void prepend_logit(Graph& graph, ValueId score, ValueId logit) {
  const ValueId one = graph.add_constant("threshold", Tensor::floats({}, std::array{1.0F}));
  const ValueId rest = graph.values.size();
  const ValueId odds = rest + 1;
  graph.values.insert(graph.values.end(), 2, {.name = "threshold", .typed = false});
  graph.nodes.insert(graph.nodes.begin(),
                     {{"threshold", Binary{Binary::Kind::kSub}, {one, score}, {rest}},
                      {"threshold", Binary{Binary::Kind::kDiv}, {score, rest}, {odds}},
                      {"threshold", Unary{Unary::Kind::kLog}, {odds}, {logit}}});
}

}  // namespace

bool is_probability(const Graph& graph, ValueId id) {
  const std::vector<int> producers = graph.producers();
  const int producer = producers[source_of(graph, producers, id)];
  return producer >= 0 &&
         (is_sigmoid(graph.nodes[producer].op) || is_any_of<Softmax>(graph.nodes[producer].op));
}

ScorePath::ScorePath(Graph& graph)
    : graph_(graph), producers_(graph.producers()), holds_(graph.values.size()) {}

ScorePath::ScorePath(Graph& graph, ValueId output, Holds holds) : ScorePath(graph) {
  mark(output, holds);
  follow_back();
  follow_forward();
}

void ScorePath::mark(ValueId id, Holds holds) {
  if (holds_[id] == Holds::kOther) holds_[id] = holds;
}

void ScorePath::follow_back() {
  for (size_t index = graph_.nodes.size(); index-- > 0;) {
    const Node& node = graph_.nodes[index];
    follow_into(index);
    // Only the first result of a TopK is its input's elements.
    const size_t results = is_any_of<TopK>(node.op) ? 1 : node.outputs.size();
    for (const ValueId result : std::span(node.outputs).first(results)) {
      const Holds holds = holds_[result];
      if (holds == Holds::kScores && is_sigmoid(node.op)) mark(node.inputs[0], Holds::kLogits);
      // A factor of a score is at least that score, but the same is not true of a logit.
      if (holds == Holds::kLogits && is_any_of<Mul, Unary>(node.op)) continue;
      for (const ValueId id : passed_on(node)) mark(id, holds);
    }
  }
}

void ScorePath::follow_into(size_t index) {
  const Node& node = graph_.nodes[index];
  const bool loops = is_any_of<Loop>(node.op);
  size_t end = node.inputs.size();
  for (size_t branch = subgraphs(node.op).size(); branch-- > 0;) {
    auto graph = std::make_shared<Graph>(*subgraphs(node.op)[branch]);
    auto path = std::make_unique<ScorePath>(ScorePath(*graph));
    // A loop's body gives its condition first.
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      path->mark(graph->outputs[i + (loops ? 1 : 0)], holds_[node.outputs[i]]);
    }
    path->follow_back();
    end -= graph->inputs.size();
    for (size_t i = 0; i < graph->inputs.size(); ++i) {
      mark(node.inputs[end + i], path->holds_[graph->inputs[i]]);
    }
    inner_.push_back({index, branch, end, std::move(graph), std::move(path)});
  }
}

void ScorePath::follow_forward() {
  // The scores are often flattened, or cut down to each box's best, for the comparison alone.
  for (const Node& node : graph_.nodes) {
    const auto* reduce = std::get_if<Reduce>(&node.op);
    if (only_reshapes(node.op) || (reduce != nullptr && reduce->kind == Reduce::Kind::kMax)) {
      mark(node.outputs[0], holds_[node.inputs[0]]);
    }
    if (is_sigmoid(node.op) && holds_[node.inputs[0]] == Holds::kLogits) {
      mark(node.outputs[0], Holds::kScores);
    }
  }
  for (const Inner& inner : inner_) {
    const ValueIds& given = graph_.nodes[inner.node].inputs;
    for (size_t i = 0; i < inner.graph->inputs.size(); ++i) {
      inner.path->mark(inner.graph->inputs[i], holds_[given[inner.first_input + i]]);
    }
    inner.path->follow_forward();
  }
}

Tensor ScorePath::constant_behind(ValueId id) const {
  return graph_.values[source_of(graph_, producers_, id)].constant;
}

ScorePath::Limit ScorePath::limit_of(Node& node) const {
  using enum Compare::Kind;
  const auto is = [](const Node& any, Compare::Kind kind) {
    const auto* compare = std::get_if<Compare>(&any.op);
    return compare != nullptr && compare->kind == kind;
  };
  ValueIds& inputs = node.inputs;
  if (is_any_of<NonMaxSuppression>(node.op)) return {&inputs.back(), holds_[inputs[1]]};
  if (!is(node, kGreater) && !is(node, kGreaterOrEqual)) return {};
  if (holds_[inputs[0]] != Holds::kOther) return {&inputs.back(), holds_[inputs[0]]};
  // Before opset 12, "at least" is Not(Less).
  const auto negates = [&](const Node& other) {
    return is(other, kEqual) && other.inputs[0] == node.outputs[0];
  };
  if (holds_[inputs[1]] == Holds::kOther || std::ranges::none_of(graph_.nodes, negates)) return {};
  return {inputs.data(), holds_[inputs[1]]};
}

std::optional<int64_t> ScorePath::classes(const std::vector<Known>& example) const {
  std::optional<int64_t> most;
  for (const Node& node : graph_.nodes) {
    if (holds_[node.outputs[0]] != Holds::kScores || !is_any_of<Activate, Softmax>(node.op))
      continue;
    const std::optional<TensorType>& known = example[node.inputs[0]].type;
    Shape logits = known ? known->shape : Shape();
    const int before = producers_[source_of(graph_, producers_, node.inputs[0])];
    if (!known && before >= 0 && is_any_of<Add>(graph_.nodes[before].op)) {
      const Tensor bias = constant_behind(graph_.nodes[before].inputs[1]);
      if (bias.defined()) logits = Shape{1, bias.type.elements()};
    }
    // With more axes than boxes and classes, only a softmax says which is which.
    const auto* softmax = std::get_if<Softmax>(&node.op);
    const int64_t rank = std::ssize(logits);
    if (rank < 2) continue;
    const bool last =
        softmax != nullptr ? softmax->axis == -1 || softmax->axis == rank - 1 : rank == 2;
    if (last) most = std::max(most.value_or(0), logits.back());
  }
  return most;
}

bool ScorePath::find_limits(std::vector<float>& values) {
  bool single = true;
  for (const Inner& inner : inner_) single &= inner.path->find_limits(values);
  for (Node& node : graph_.nodes) {
    const Limit limit = limit_of(node);
    const Tensor tensor = limit.holds != Holds::kOther ? constant_behind(*limit.use) : Tensor();
    if (!tensor.defined() || tensor.type.dtype != DType::kF32) continue;
    const auto numbers = tensor.values<const float>();
    std::vector<float> scores(numbers.begin(), numbers.end());
    if (limit.holds == Holds::kLogits) std::ranges::transform(scores, scores.begin(), score_of);
    const auto is_score = [](float value) { return value > 0 && value < 1; };
    if (scores.empty() || !std::ranges::all_of(scores, is_score)) continue;
    limits_.push_back(limit);
    values.insert(values.end(), scores.begin(), scores.end());
    single &= scores.size() == 1;
  }
  return single;
}

bool ScorePath::replace_limits() {
  const ValueId score = graph_.values.size();
  const ValueId logit = score + 1;
  bool used = !limits_.empty();
  for (const Inner& inner : inner_) {
    const auto end = static_cast<std::ptrdiff_t>(inner.first_input + inner.graph->inputs.size());
    if (!inner.path->replace_limits()) continue;
    used = true;
    Node& node = graph_.nodes[inner.node];
    node.inputs.insert(node.inputs.begin() + end, score);
    auto* loop = std::get_if<Loop>(&node.op);
    (loop != nullptr ? loop->graphs : std::get<If>(node.op).graphs)[inner.branch] = inner.graph;
  }
  if (!used) return false;
  graph_.inputs.push_back(score);
  graph_.values.push_back({"threshold", f32({})});
  for (const Limit& limit : limits_) *limit.use = limit.holds == Holds::kLogits ? logit : score;
  if (std::ranges::count(limits_, Holds::kLogits, &Limit::holds) > 0) {
    graph_.values.push_back({.name = "threshold", .typed = false});
    prepend_logit(graph_, score, logit);
  }
  return true;
}

std::optional<ScorePath::Threshold> ScorePath::free_threshold() {
  std::vector<float> values;
  const bool single = find_limits(values);
  if (values.empty()) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(values);
  return Threshold{least, single && least == most && replace_limits()};
}

}  // namespace boxcar
