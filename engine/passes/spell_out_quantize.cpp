#include <utility>

#include "engine/passes/passes.h"

namespace boxcar {

void spell_out_quantize(Graph& graph, const PassTarget& target) {
  if (target.factors == Precision::kInt8) return;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const auto* op = std::get_if<Quantize>(&node.op);
    const Value like = op != nullptr ? graph.values[node.outputs[0]] : Value();
    // Numbers for each channel can be broadcast only against a known rank.
    if (op == nullptr || (op->grid->per_channel() && !like.typed)) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    const Grid& grid = *op->grid;
    Shape shape;
    if (grid.per_channel()) {
      shape.resize(like.type.rank() - axis_in(grid.axis, like.type.rank()), 1);
      shape[0] = std::ssize(grid.scales);
    }
    const auto steps_to = [&](int code) {
      std::vector<float> steps;
      steps.reserve(grid.zeros.size());
      for (const int zero : grid.zeros) steps.push_back(static_cast<float>(code - zero));
      return graph.add_constant(node.name, Tensor::floats(shape, steps));
    };
    const auto add = [&](Op step, ValueIds inputs) {
      graph.values.push_back(like);
      graph.nodes.push_back(
          {node.name, std::move(step), std::move(inputs), {graph.values.size() - 1}});
      return graph.values.size() - 1;
    };
    using enum Binary::Kind;
    const ValueId scales = graph.add_constant(node.name, Tensor::floats(shape, grid.scales));
    ValueId steps = add(Unary{Unary::Kind::kRound}, {add(Binary{kDiv}, {node.inputs[0], scales})});
    steps = add(Binary{kMax}, {steps, steps_to(0)});
    steps = add(Binary{kMin}, {steps, steps_to(Grid::kLastCode)});
    graph.nodes.push_back({node.name, Mul{}, {steps, scales}, node.outputs});
  }
}

}  // namespace boxcar
