#include <optional>

#include "engine/graph/quantization.h"
#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

/// How far from a cell of its result the node reads its first input, if the two are of one size.
std::optional<int> reach_of(const Graph& graph, const Node& node) {
  if (is_any_of<ExpectedValues, Quantize>(node.op)) return 0;
  const auto* conv = std::get_if<Conv>(&node.op);
  if (conv == nullptr || conv->groups != 1 || !graph.is_constant(node.inputs[kWeight])) return {};
  const Shape& filter = graph.values[node.inputs[kWeight]].type.shape;
  const Window& window = conv->window;
  const bool keeps_size = window.stride == 1 && filter[2] == filter[3] &&
                          (filter[2] - 1) * window.dilation == int64_t{2} * window.pad;
  return keeps_size ? std::optional(window.pad) : std::nullopt;
}

}  // namespace

void forget_live_cells(Graph& graph, const PassTarget& target) {
  if (target.skips_cells && !is_being_calibrated(graph)) return;
  for (Node& node : graph.nodes) node.live_cells.reset();
}

void spread_live_cells(Graph& graph, const PassTarget& /*target*/) {
  Fusion fusion(graph);
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    Node& node = graph.nodes[index];
    if (!node.live_cells) continue;
    const LiveCells cells = *node.live_cells;
    const std::optional<int> reach = reach_of(graph, node);
    if (!reach) {
      node.live_cells.reset();
      continue;
    }
    Node* before = fusion.uses(node.inputs[0]) == 1 ? fusion.producer(node.inputs[0]) : nullptr;
    // Nodes stand in running order, and the marks have to be there in time.
    if (before != nullptr && before > fusion.producer(cells.marks))
      before->live_cells = {cells.marks, cells.reach + *reach, /*are_last=*/false};
  }
}

}  // namespace boxcar
