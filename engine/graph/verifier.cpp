#include "engine/graph/verifier.h"

#include "engine/base/error.h"

namespace boxcar {
namespace {

void verify_order(const Graph& graph) {
  std::vector<bool> written;
  for (const Value& value : graph.values) written.push_back(value.constant.defined());
  const auto name = [&](ValueId id, std::string_view user) -> const std::string& {
    require(id < written.size(), user, " names value ", id, ", which does not exist");
    return graph.values[id].name;
  };
  const auto read = [&](ValueId id, std::string_view user) {
    const std::string& value = name(id, user);
    require(written[id], user, " reads ", value, " before it is written");
  };
  const auto write = [&](ValueId id, std::string_view user) {
    const std::string& value = name(id, user);
    require(!written[id], user, " writes ", value, " a second time");
    written[id] = true;
  };

  for (const ValueId id : graph.inputs) write(id, "an input");
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.reads()) read(id, node.name);
    for (const ValueId id : node.outputs) write(id, node.name);
  }
  for (const ValueId id : graph.outputs) read(id, "an output");
}

void verify_types(const Graph& graph) {
  std::vector<Shape> shapes;
  for (const ValueId id : graph.inputs) shapes.push_back(graph.values[id].type.shape);
  const Types types = infer_types(graph, shapes);
  for (ValueId id = 0; id < types.size(); ++id) {
    const Value& value = graph.values[id];
    const TensorType& actual = graph.is_constant(id) ? value.constant.type : types[id];
    if (actual != value.type) {
      fail(Code::kInvalidArgument, value.name, " is recorded as ", to_string(value.type),
           ", but is ", to_string(actual));
    }
  }
  for (const Node& node : graph.nodes) {
    if (!node.live_rows) continue;
    with_context(node.name, [&] { expect("row count", types[*node.live_rows], {1}, DType::kI32); });
  }
}

}  // namespace

void verify(const Graph& graph) {
  verify_order(graph);
  verify_types(graph);
}

}  // namespace boxcar
