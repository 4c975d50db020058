#include "engine/graph/printer.h"

#include "engine/base/text.h"

namespace boxcar {

std::string describe(const Node& node) {
  std::string text = name_of(node.op);
  if (const Activation* activation = fused_activation(node.op)) {
    const auto* conv = std::get_if<Conv>(&node.op);
    if (conv != nullptr && conv->resizes_residual) text += "+Resize";
    const bool adds_last = conv != nullptr && conv->adds_last;
    if (node.inputs.size() == kResidual + 1 && !adds_last) text += "+Add";
    if (*activation != Activation::kNone) text += cat('+', to_string(*activation));
    if (adds_last) text += "+Add";
  }
  return text;
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (const Node& node : graph.nodes) {
    std::vector<std::string> inputs;
    std::vector<std::string> types;
    for (const ValueId id : node.inputs) inputs.push_back(graph.values[id].name);
    for (const ValueId id : node.outputs) {
      types.push_back(graph.values[id].typed ? to_string(graph.values[id].type) : "?");
    }
    text += cat(node.name, " = ", describe(node), '(', join(inputs), ") -> ", join(types), '\n');
  }
  return text;
}

}  // namespace boxcar
