#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>

#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

/// Finds x * (1 + erf(x / sqrt(2))) * 0.5, with its factors in any order.
class GeluMatcher {
 public:
  GeluMatcher(const Graph& graph, Fusion& fusion) : graph_(graph), fusion_(fusion) {}

  /// The x, if `product` is the last step.
  std::optional<ValueId> input_of(const Node& product) const {
    for (size_t side = 0; side < 2; ++side) {
      const Node* inner = fusion_.only_source<Mul>(product.inputs[side]);
      if (inner == nullptr) continue;
      std::array factors = {product.inputs[1 - side], inner->inputs[0], inner->inputs[1]};
      std::ranges::sort(factors);
      do {
        const auto [x, gate, half] = factors;
        if (is_number(half, 0.5) && is_gate(gate, x)) return x;
      } while (std::ranges::next_permutation(factors).found);
    }
    return std::nullopt;
  }

 private:
  /// One with axes could broadcast x to more of them.
  bool is_number(ValueId id, double number) const {
    const Tensor& constant = graph_.values[id].constant;
    return constant.defined() && constant.type == f32({}) &&
           std::abs(number_of(constant) - number) < 1e-7;
  }

  /// Of a sum or a product with that number, the other operand.
  template <class Known>
  std::optional<ValueId> beside(ValueId id, double number) const {
    const Node* node = fusion_.only_source<Known>(id);
    for (size_t side = 0; side < 2 && node != nullptr; ++side) {
      if (is_number(node->inputs[side], number)) return node->inputs[1 - side];
    }
    return std::nullopt;
  }

  bool is_gate(ValueId gate, ValueId x) const {
    const std::optional<ValueId> term = beside<Add>(gate, 1);
    const Node* erf = term ? fusion_.only_source<Unary>(*term) : nullptr;
    if (erf == nullptr || std::get<Unary>(erf->op).kind != Unary::Kind::kErf) return false;
    const Node* quotient = fusion_.only_source<Binary>(erf->inputs[0]);
    if (quotient == nullptr) return beside<Mul>(erf->inputs[0], 1 / std::numbers::sqrt2) == x;
    return std::get<Binary>(quotient->op).kind == Binary::Kind::kDiv && quotient->inputs[0] == x &&
           is_number(quotient->inputs[1], std::numbers::sqrt2);
  }

  const Graph& graph_;
  Fusion& fusion_;
};

}  // namespace

void find_activations(Graph& graph, const PassTarget& /*target*/) {
  Fusion fusion(graph);
  const GeluMatcher gelu(graph, fusion);
  for (Node& node : graph.nodes) {
    if (const auto x = is_any_of<Mul>(node.op) ? gelu.input_of(node) : std::nullopt) {
      node.op = Activate{Activation::kGelu};
      node.inputs = {*x};
    }
    for (size_t side = 0; side < 2 && std::holds_alternative<Mul>(node.op); ++side) {
      const Node* before = fusion.only_source<Activate>(node.inputs[side]);
      if (before == nullptr || before->inputs[0] != node.inputs[1 - side]) continue;
      const Activation gate = std::get<Activate>(before->op).activation;
      if (gate != Activation::kSigmoid && gate != Activation::kHardSigmoid) continue;
      node.op = Activate{gate == Activation::kSigmoid ? Activation::kSilu : Activation::kHardSwish};
      node.inputs = before->inputs;
    }
  }
}

}  // namespace boxcar
