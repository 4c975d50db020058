#include "engine/formats/onnx/node_order.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "engine/formats/onnx/node_import.h"

namespace boxcar {
namespace {

using Names = std::set<std::string_view>;

/// What a node reads, also through its subgraphs.
Names reads_of(const OnnxNode& node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const auto& entry : node.attributes) {
    const OnnxGraph* graph = entry.second.graph.get();
    if (graph == nullptr) continue;
    Names inside;
    for (const OnnxNode& inner : graph->nodes) inside.merge(reads_of(inner));
    for (const Port& output : graph->outputs) inside.insert(output.name);
    for (const Port& input : graph->inputs) inside.erase(input.name);
    for (const auto& initializer : graph->initializers) inside.erase(initializer.first);
    for (const OnnxNode& inner : graph->nodes) {
      for (const std::string& output : inner.outputs) inside.erase(output);
    }
    names.merge(inside);
  }
  names.erase("");
  return names;
}

}  // namespace

std::vector<const OnnxNode*> running_order(const OnnxGraph& graph) {
  const std::vector<OnnxNode>& nodes = graph.nodes;
  std::unordered_map<std::string_view, size_t> writers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].outputs) writers.emplace(output, i);
  }
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<int> waits(nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : reads_of(nodes[i])) {
      const auto writer = writers.find(name);
      if (writer == writers.end()) continue;
      readers[writer->second].push_back(i);
      ++waits[i];
    }
    if (waits[i] == 0) ready.push(i);
  }

  std::vector<const OnnxNode*> order;
  while (!ready.empty()) {
    const size_t next = ready.top();
    ready.pop();
    order.push_back(&nodes[next]);
    for (const size_t reader : readers[next]) {
      if (--waits[reader] == 0) ready.push(reader);
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (waits[i] == 0) continue;
    fail(Code::kInvalidArgument, "the graph has a cycle, at or before node ",
         display_name(nodes[i]), "; export the model again");
  }

  Names needed;
  for (const Port& output : graph.outputs) needed.insert(output.name);
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  std::vector<const OnnxNode*> live;
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    if (std::ranges::none_of((*node)->outputs, is_needed)) continue;
    needed.merge(reads_of(**node));
    live.push_back(*node);
  }
  return {live.rbegin(), live.rend()};
}

}  // namespace boxcar
