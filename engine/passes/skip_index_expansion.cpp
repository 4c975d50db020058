#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace boxcar {

void skip_index_expansion(Graph& graph, const PassTarget& /*target*/) {
  Fusion fusion(graph);
  for (Node& node : graph.nodes) {
    if (!std::holds_alternative<ScatterElements>(node.op)) continue;
    if (const Node* expand = fusion.only_source<Expand>(node.inputs[1])) {
      node.inputs[1] = expand->inputs[0];
    }
  }
}

}  // namespace boxcar
