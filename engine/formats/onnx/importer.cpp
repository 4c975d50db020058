#include "engine/formats/onnx/importer.h"

#include <algorithm>
#include <unordered_map>

#include "engine/formats/onnx/dynamic_layers.h"
#include "engine/formats/onnx/node_import.h"
#include "engine/formats/onnx/node_order.h"

namespace boxcar {
namespace {

/// Before it, operators broadcast by other rules.
constexpr int64_t kOldestOpset = 7;

/// One graph of the file on its way into one of ours.
class GraphImport {
 public:
  GraphImport(int64_t opset, std::set<std::string>& unsupported, GraphImport* outer = nullptr)
      : opset_(opset), unsupported_(unsupported), outer_(outer) {}

  /// An input that has an initializer is taken as that constant.
  Graph import(const OnnxGraph& written) {
    const OnnxGraph source = restore_dynamic_layers(written);
    for (const auto& [name, tensor] : source.initializers) {
      define(name, graph_.add_constant(name, tensor));
    }
    for (const Port& input : source.inputs) {
      if (!source.initializers.contains(input.name)) add_input(input.name);
    }
    for (const OnnxNode* node : running_order(source)) import(*node);
    for (const Port& output : source.outputs) graph_.outputs.push_back(find(output.name));
    return std::move(graph_);
  }

  bool rounds_by_batch() const { return rounds_by_batch_; }

 private:
  void define(const std::string& name, ValueId id) {
    require(names_.emplace(name, id).second, "the value ", quote(name), " is written twice");
  }

  ValueId add_unknown(const std::string& name) {
    graph_.values.push_back({.name = name, .typed = false});
    define(name, graph_.values.size() - 1);
    return graph_.values.size() - 1;
  }

  ValueId add_input(const std::string& name) {
    return graph_.inputs.emplace_back(add_unknown(name));
  }

  ValueId find(const std::string& name) {
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    require(outer_ != nullptr, "nothing writes the value ", quote(name), "; the file is damaged");
    const ValueId outside = outer_->find(name);
    if (outer_->graph_.is_constant(outside)) {
      return names_[name] = graph_.add_constant(name, outer_->graph_.values[outside].constant);
    }
    captured_.push_back(outside);
    return add_input(name);
  }

  void import(const OnnxNode& source) {
    ValueIds outputs;
    try {
      NodeImport::GivenInputs inputs;
      inputs.reserve(source.inputs.size());
      for (const std::string& name : source.inputs) {
        inputs.push_back(name.empty() ? std::nullopt : std::optional(find(name)));
      }
      NodeImport node(graph_, source, opset_, std::move(inputs), roundings_);
      require(node.output_count() > 0, "it has no output");
      outputs = lower(source.type, node);
      for (size_t i = outputs.size(); i < node.output_count(); ++i) {
        require(!node.wants_output(i), "it has ", node.output_count(), " outputs");
      }
    } catch (const Error& error) {
      if (error.code() != Code::kUnsupported) {
        fail(error.code(), display_name(source), ": ", error.what());
      }
      unsupported_.insert(error.what());
    }
    for (size_t i = 0; i < source.outputs.size(); ++i) {
      if (source.outputs[i].empty()) continue;
      if (i < outputs.size()) {
        define(source.outputs[i], outputs[i]);
      } else {
        add_unknown(source.outputs[i]);  // The import goes on, to name all that is unsupported.
      }
    }
  }

  ValueIds lower(const std::string& type, NodeImport& node) {
    if (type == "If") return lower_if(node);
    if (type == "Loop") return lower_loop(node);
    if (std::optional<ValueIds> moved = lower_on_codes(type, node)) return *std::move(moved);
    rounds_by_batch_ |= type == "DynamicQuantizeLinear";
    const auto lowering = all_lowerings().find(type);
    if (lowering == all_lowerings().end()) fail(Code::kUnsupported, display_name({.type = type}));
    return lowering->second(node);
  }

  /// Appends what it reads of this graph to `inputs`.
  std::shared_ptr<const Graph> subgraph(const NodeImport& node, const char* name, size_t own_inputs,
                                        size_t outputs, ValueIds& inputs) {
    const OnnxGraph* source = node.attribute(name).graph.get();
    require(source != nullptr, "its ", name, " is not a graph");
    GraphImport inner(opset_, unsupported_, this);
    auto graph = std::make_shared<const Graph>(inner.import(*source));
    require(graph->inputs.size() == own_inputs + inner.captured_.size() &&
                graph->outputs.size() == outputs,
            "its ", name, " should have ", own_inputs, " inputs and ", outputs, " outputs");
    rounds_by_batch_ |= inner.rounds_by_batch_;
    inputs.insert(inputs.end(), inner.captured_.begin(), inner.captured_.end());
    return graph;
  }

  ValueIds lower_if(NodeImport& node) {
    ValueIds inputs = {node.input(0)};
    If op;
    for (const char* name : {"then_branch", "else_branch"}) {
      op.graphs.push_back(subgraph(node, name, 0, node.output_count(), inputs));
    }
    return node.add(op, inputs, node.output_count());
  }

  ValueIds lower_loop(NodeImport& node) {
    ValueIds inputs = {node.has_input(0) ? node.input(0) : node.list({INT64_MAX})};
    inputs.push_back(node.has_input(1) ? node.input(1)
                                       : node.add(Cast{DType::kBool}, {node.scalar(1)}));
    for (size_t i = 2; i < node.input_count(); ++i) inputs.push_back(node.input(i));
    Loop op{.carried = inputs.size() - 2, .has_condition = node.has_input(1)};
    require(node.output_count() >= op.carried, "it has fewer outputs than carried values");
    op.graphs = {subgraph(node, "body", inputs.size(), 1 + node.output_count(), inputs)};

    const std::vector<Port>& declared = node.attribute("body").graph->outputs;
    for (const Port& output : std::span(declared).subspan(1 + op.carried)) {
      Shape shape = {0};
      for (const int64_t extent : output.shape.value_or(Shape())) {
        shape.push_back(std::max<int64_t>(extent, 0));
      }
      op.empty_stacks.push_back({output.dtype, shape});
    }
    return node.add(op, inputs, node.output_count());
  }

  int64_t opset_;
  std::set<std::string>& unsupported_;
  GraphImport* outer_;
  Graph graph_;
  std::unordered_map<std::string, ValueId> names_;
  Roundings roundings_;
  bool rounds_by_batch_ = false;
  ValueIds captured_;  ///< In the outer graph: the values of this one's last inputs.
};

}  // namespace

OnnxModel import_onnx(const OnnxFile& file) {
  std::set<std::string> unsupported = file.unsupported;
  GraphImport main_graph(file.opset, unsupported);
  OnnxModel model{.graph = main_graph.import(file.graph),
                  .outputs = file.graph.outputs,
                  .metadata = file.metadata,
                  .opset = file.opset,
                  .rounds_by_batch = main_graph.rounds_by_batch()};
  if (file.opset < kOldestOpset) unsupported.insert(cat("opset ", file.opset));
  if (!unsupported.empty()) {
    fail(Code::kUnsupported, "the model has what Boxcar does not run: ",
         join_some({unsupported.begin(), unsupported.end()}, 64),
         "; export it without those, at opset 11 to ", kNewestOpset, " (see docs/onnx.md)");
  }
  require(!model.outputs.empty(), "the graph has no output");
  for (const Port& input : file.graph.inputs) {
    if (!file.graph.initializers.contains(input.name)) model.inputs.push_back(input);
  }
  for (const Value& value : model.graph.values) {
    if (!value.constant.defined() || value.type.dtype != DType::kF32) continue;
    model.parameters += value.type.elements();
  }
  return model;
}

}  // namespace boxcar
