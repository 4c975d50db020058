#include <algorithm>
#include <utility>

#include "engine/passes/passes.h"

namespace boxcar {

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId id : graph.outputs) needed[id] = true;
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_needed = [&](ValueId id) { return needed[id]; };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
    for (const ValueId id : node->reads()) needed[id] = true;
    kept.push_back(std::move(*node));
  }
  std::reverse(kept.begin(), kept.end());
  graph.nodes = std::move(kept);
  for (ValueId id = 0; id < needed.size(); ++id) {
    if (!needed[id]) graph.values[id].constant = {};
  }
}

}  // namespace boxcar
