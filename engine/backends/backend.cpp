#include "engine/backends/backend.h"

#include <algorithm>
#include <utility>

namespace boxcar {

std::vector<Tensor> evaluate(const Backend& backend, const Op& op,
                             const std::vector<Tensor>& inputs, int threads,
                             std::atomic<int64_t>* multiply_adds) {
  Graph graph;
  Node node{name_of(op), op};
  Signature signature{.threads = threads};
  for (const Tensor& input : inputs) {
    // Only a layer's parameters are constants, to be packed; the rest stand for activations.
    const size_t index = node.inputs.size();
    node.inputs.push_back(index);
    graph.values.push_back({"", input.type, is_parameter(op, index) ? input : Tensor()});
    signature.inputs.push_back(input.type);
  }
  signature.outputs = infer_outputs(node, std::vector<TensorView>(inputs.begin(), inputs.end()));
  if (std::ranges::none_of(signature.outputs, &TensorType::elements)) {
    return std::vector<Tensor>(signature.outputs.begin(), signature.outputs.end());
  }
  for (const TensorType& type : signature.outputs) {
    node.outputs.push_back(graph.values.size());
    graph.values.push_back({"", type});
  }
  graph.nodes.push_back(std::move(node));
  const Kernel kernel = backend.compile(graph, threads)[0];

  std::vector<Buffer> memory;
  const auto allocate = [&](const TensorType& type) {
    return TensorView{type, memory.emplace_back(backend.allocate(type.bytes())).data()};
  };
  std::shared_ptr<void> kept;
  const auto queue = backend.open_queue(threads, kept);
  Operands operands{.multiply_adds = multiply_adds};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (shapes_from(op, i)) {
      operands.inputs.push_back(inputs[i]);
      continue;
    }
    signature.inputs[i] = backend.input_type(signature.inputs[i]);
    queue->upload(operands.inputs.emplace_back(allocate(signature.inputs[i])),
                  [&](const TensorView& host) { copy_elements(inputs[i], host); });
  }
  backend.choose_storage(graph, graph.nodes[0], signature);
  for (const TensorType& type : signature.outputs) operands.outputs.push_back(allocate(type));
  const Step step = kernel(signature);
  operands.scratch = memory.emplace_back(backend.allocate(step.scratch_bytes)).data();
  queue->run(step, operands);
  return queue->download_all(operands.outputs);
}

}  // namespace boxcar
