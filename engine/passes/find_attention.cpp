#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

class Matcher {
 public:
  explicit Matcher(Graph& graph) : graph_(graph), fusion_(graph) {}

  /// Makes `last`, the product with the values, the whole attention if that is what it ends.
  void rewrite(Node& last) {
    const Node* softmax = softmax_before(last.inputs[0]);
    if (softmax == nullptr) return;
    const Value& scores = graph_.values[softmax->inputs[0]];
    const int64_t axis = std::get<Softmax>(softmax->op).axis;
    if (!scores.typed || (axis != -1 && axis != scores.type.rank() - 1)) return;

    const Node* add = fusion_.only_source<Add>(softmax->inputs[0]);
    for (size_t side = 0; side < (add != nullptr ? 2 : 1); ++side) {
      ValueId product = add != nullptr ? add->inputs[side] : softmax->inputs[0];
      const float scale = strip_scale(product);
      const Node* first = fusion_.only_source<MatMul>(product);
      if (first == nullptr || !(scale > 0) || graph_.values[product].type != scores.type) continue;
      ValueIds inputs = {first->inputs[0], first->inputs[1], last.inputs[1]};
      if (!std::ranges::all_of(inputs, [&](ValueId id) { return is_matrix(id); })) continue;
      if (add != nullptr) inputs.push_back(add->inputs[1 - side]);
      last.op = ScaledAttention{scale};
      last.inputs = inputs;
      return;
    }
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
  for (Node& node : graph.nodes) {
    if (std::holds_alternative<MatMul>(node.op)) matcher.rewrite(node);
  }
}

}  // namespace boxcar
