#include "engine/models/onnx/score_path.h"

#include <algorithm>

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
  const bool picks =
      is_any_of<Gather, GatherElements, GatherNd, Pad, Reduce, Slice, Split, TopK>(node.op);
  const auto* unary = std::get_if<Unary>(&node.op);
  const bool is_root = unary != nullptr && unary->kind == Unary::Kind::kSqrt;  // As in FCOS.
  return picks || is_root || only_reshapes(node.op) ? ValueIds{node.inputs[0]} : ValueIds{};
}

}  // namespace

ScorePath::ScorePath(Graph& graph, ValueId scores)
    : graph_(graph), producers_(graph.producers()), on_path_(graph.values.size()) {
  on_path_[scores] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    // Only the first result of a TopK is its input's elements.
    const size_t results = is_any_of<TopK>(node->op) ? 1 : node->outputs.size();
    if (std::none_of(node->outputs.data(), node->outputs.data() + results,
                     [&](ValueId id) { return on_path_[id]; })) {
      continue;
    }
    for (const ValueId id : passed_on(*node)) on_path_[id] = true;
  }
  // The scores are often flattened, or cut down to each box's best, for the comparison alone.
  for (const Node& node : graph.nodes) {
    const auto* reduce = std::get_if<Reduce>(&node.op);
    if ((only_reshapes(node.op) || (reduce != nullptr && reduce->kind == Reduce::Kind::kMax)) &&
        on_path_[node.inputs[0]]) {
      on_path_[node.outputs[0]] = true;
    }
  }
}

ValueId ScorePath::source_of(ValueId id) const {
  while (producers_[id] >= 0 && only_reshapes(graph_.nodes[producers_[id]].op)) {
    id = graph_.nodes[producers_[id]].inputs[0];
  }
  return id;
}

bool ScorePath::is_probability(ValueId id) const {
  const int producer = producers_[source_of(id)];
  if (producer < 0) return false;
  const Op& op = graph_.nodes[producer].op;
  const auto* activate = std::get_if<Activate>(&op);
  return activate != nullptr ? activate->activation == Activation::kSigmoid
                             : is_any_of<Softmax>(op);
}

ValueId* ScorePath::limit_of(Node& node) const {
  using enum Compare::Kind;
  const auto is = [](const Node& any, Compare::Kind kind) {
    const auto* compare = std::get_if<Compare>(&any.op);
    return compare != nullptr && compare->kind == kind;
  };
  ValueIds& inputs = node.inputs;
  if (is_any_of<NonMaxSuppression>(node.op)) return on_path_[inputs[1]] ? &inputs.back() : nullptr;
  if (!is(node, kGreater) && !is(node, kGreaterOrEqual)) return nullptr;
  if (on_path_[inputs[0]]) return &inputs.back();
  // Before opset 12, "at least" is Not(Less).
  const auto negates = [&](const Node& other) {
    return is(other, kEqual) && other.inputs[0] == node.outputs[0];
  };
  return on_path_[inputs[1]] && std::ranges::any_of(graph_.nodes, negates) ? inputs.data()
                                                                           : nullptr;
}

std::optional<int64_t> ScorePath::classes(const std::vector<Known>& example) const {
  std::optional<int64_t> most;
  for (const Node& node : graph_.nodes) {
    if (!on_path_[node.outputs[0]] || !is_any_of<Activate, Softmax>(node.op)) continue;
    std::optional<TensorType> logits = example[node.inputs[0]].type;
    const int before = producers_[source_of(node.inputs[0])];
    if (!logits && before >= 0 && is_any_of<Add>(graph_.nodes[before].op)) {
      const Tensor bias = constant_behind(graph_.nodes[before].inputs[1]);
      if (bias.defined()) logits = f32({1, bias.type.elements()});
    }
    // With more axes than boxes and classes, only a softmax says which is which.
    const auto* softmax = std::get_if<Softmax>(&node.op);
    if (!logits || logits->rank() < 2) continue;
    const bool last = softmax != nullptr
                          ? softmax->axis == -1 || softmax->axis == logits->rank() - 1
                          : logits->rank() == 2;
    if (last) most = std::max(most.value_or(0), logits->shape.back());
  }
  return most;
}

std::optional<ScorePath::Threshold> ScorePath::free_threshold() {
  std::vector<ValueId*> uses;
  std::vector<float> values;
  for (Node& node : graph_.nodes) {
    ValueId* use = limit_of(node);
    const Tensor limit = use != nullptr ? constant_behind(*use) : Tensor();
    if (!limit.defined() || limit.type.dtype != DType::kF32) continue;
    const auto limits = limit.values<const float>();
    const auto is_score = [](float value) { return value > 0 && value < 1; };
    if (limits.empty() || !std::ranges::all_of(limits, is_score)) continue;
    uses.push_back(use);
    values.insert(values.end(), limits.begin(), limits.end());
  }
  if (values.empty()) return std::nullopt;
  const auto [least, most] = std::ranges::minmax(values);
  if (least != most || values.size() != uses.size()) return Threshold{least};

  graph_.inputs.push_back(graph_.values.size());
  graph_.values.push_back({"threshold", f32({})});
  for (ValueId* use : uses) *use = graph_.inputs.back();
  return Threshold{least, true};
}

}  // namespace boxcar
