#include <numeric>

#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

Shape last_two_exchanged(int rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

/// A Transpose between `id` and a new value: from `id` if that `is_input`, and else to it.
Node transposition(Graph& graph, const std::string& name, ValueId id, bool is_input) {
  TensorType type = graph.values[id].type;
  const Transpose op{last_two_exchanged(type.rank())};
  std::swap(type.shape[type.rank() - 2], type.shape.back());
  const ValueId added = graph.values.size();
  graph.values.push_back({graph.values[id].name + ".T", std::move(type)});
  return {name, op, {is_input ? id : added}, {is_input ? added : id}};
}

class Matcher {
 public:
  explicit Matcher(Graph& graph) : graph_(graph), fusion_(graph) {}

  /// For the product of `weights` and `values`: the whole attention, if that is what it ends.
  std::optional<Node> attention_of(ValueId weights, ValueId values) {
    const Node* softmax = softmax_before(weights);
    if (softmax == nullptr) return std::nullopt;
    const Value& scores = graph_.values[softmax->inputs[0]];
    const int64_t axis = std::get<Softmax>(softmax->op).axis;
    if (!scores.typed || (axis != -1 && axis != scores.type.rank() - 1)) return std::nullopt;

    const Node* add = fusion_.only_source<Add>(softmax->inputs[0]);
    for (size_t side = 0; side < (add != nullptr ? 2 : 1); ++side) {
      ValueId product = add != nullptr ? add->inputs[side] : softmax->inputs[0];
      const float scale = strip_scale(product);
      const Node* first = fusion_.only_source<MatMul>(product);
      if (first == nullptr || !(scale > 0) || graph_.values[product].type != scores.type) continue;
      ValueIds inputs = {first->inputs[0], first->inputs[1], values};
      if (!std::ranges::all_of(inputs, [&](ValueId id) { return is_matrix(id); })) continue;
      if (add != nullptr) inputs.push_back(add->inputs[1 - side]);
      return Node{"", ScaledAttention{scale}, inputs};
    }
    return std::nullopt;
  }

  /// What `id` is with its last two axes exchanged, if a Transpose made it so.
  std::optional<ValueId> untransposed(ValueId id) {
    const Node* node = fusion_.only_source<Transpose>(id);
    if (node == nullptr || !is_matrix(id)) return std::nullopt;
    const int rank = graph_.values[id].type.rank();
    const bool of_matrices = std::get<Transpose>(node->op).permutation == last_two_exchanged(rank);
    return of_matrices ? std::optional(node->inputs[0]) : std::nullopt;
  }

 private:
  bool is_matrix(ValueId id) const {
    const Value& value = graph_.values[id];
    return value.typed && value.type.rank() >= 2 && value.type.elements() > 0;
  }

  std::optional<double> scalar(ValueId id) const {
    const Tensor& constant = graph_.values[id].constant;
    if (!constant.defined() || constant.type.elements() != 1) return std::nullopt;
    return number_of(constant);
  }

  /// PyTorch may follow the softmax with where(isnan(x), 0, x), for queries that see no key.
  const Node* softmax_before(ValueId weights) {
    const Node* guard = fusion_.only_source<Where>(weights);
    if (guard == nullptr) return fusion_.only_source<Softmax>(weights);
    const ValueId x = guard->inputs[2];
    const Node* test = fusion_.only_source<Compare>(guard->inputs[0]);
    const bool is_guard = test != nullptr && test->inputs == ValueIds{x, x} &&
                          std::get<Compare>(test->op).kind == Compare::Kind::kNotEqual &&
                          scalar(guard->inputs[1]) == 0.0;
    return is_guard ? fusion_.only_source<Softmax>(x, 3) : nullptr;
  }

  /// Moves `id` back past a product or a quotient with a constant, and returns the factor.
  float strip_scale(ValueId& id) {
    const Node* node = fusion_.uses(id) == 1 ? fusion_.producer(id) : nullptr;
    if (node == nullptr) return 1;
    const auto* binary = std::get_if<Binary>(&node->op);
    const bool divides = binary != nullptr && binary->kind == Binary::Kind::kDiv;
    if (!(divides || is_any_of<Mul>(node->op)) || !scalar(node->inputs[1])) return 1;
    id = node->inputs[0];
    const auto factor = static_cast<float>(*scalar(node->inputs[1]));
    return divides ? 1 / factor : factor;
  }

  Graph& graph_;
  Fusion fusion_;
};

}  // namespace

void find_attention(Graph& graph, const PassTarget& /*target*/) {
  Matcher matcher(graph);
  std::vector<Node> nodes;
  for (const Node& node : graph.nodes) {
    const bool multiplies = is_any_of<MatMul>(node.op);
    if (const auto found =
            multiplies ? matcher.attention_of(node.inputs[0], node.inputs[1]) : std::nullopt) {
      nodes.push_back({node.name, found->op, found->inputs, node.outputs, node.live_rows});
      continue;
    }
    // V A^T is (A V^T)^T.
    const auto weights = multiplies ? matcher.untransposed(node.inputs[1]) : std::nullopt;
    auto found = weights ? matcher.attention_of(*weights, node.inputs[0]) : std::nullopt;
    if (!found) {
      nodes.push_back(node);
      continue;
    }
    const Node before = transposition(graph, node.name + ".values", node.inputs[0], true);
    const Node after = transposition(graph, node.name + ".result", node.outputs[0], false);
    found->inputs[2] = before.outputs[0];
    nodes.insert(nodes.end(), {before, {node.name, found->op, found->inputs, after.inputs}, after});
  }
  graph.nodes = std::move(nodes);
}

}  // namespace boxcar
