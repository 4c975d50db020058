#include "engine/models/onnx/exporters/export.h"

#include <algorithm>

#include "engine/formats/onnx/onnx_model.h"
#include "engine/graph/inference.h"

namespace boxcar {
namespace {

bool contains(const Graph& graph, std::string_view op) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return name_of(node.op) == op ||
           std::ranges::any_of(subgraphs(node.op),
                               [&](const auto& inner) { return contains(*inner, op); });
  });
}

/// Follows first inputs back from `value`, for as long as one of `Ops` writes it.
template <class... Ops>
size_t before(const Graph& graph, const std::vector<int>& producers, size_t value) {
  while (producers[value] >= 0) {
    const Node& node = graph.nodes[producers[value]];
    if (!is_any_of<Ops...>(node.op)) break;
    value = node.inputs[0];
  }
  return value;
}

}  // namespace

Export::Export(const OnnxModel& model, const std::vector<Known>& example, const Images& images)
    : model_(model), example_(example), images_(images), producers_(model.graph.producers()) {
  outputs_.reserve(model.outputs.size());
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const Port& port = model.outputs[i];
    const ValueId value = model.graph.outputs[i];
    const std::optional<TensorType>& type = example[value].type;
    outputs_.push_back({port.name, port.dtype, type ? type->shape : port.shape.value_or(Shape()),
                        before_casts(value)});
  }
}

const Export::Output* Export::output(std::string_view name) const {
  const auto found = std::ranges::find(outputs_, name, &Output::name);
  return found == outputs_.end() ? nullptr : &*found;
}

bool Export::has_outputs(const std::vector<std::string>& names) const {
  return std::ranges::all_of(names,
                             [&](const std::string& name) { return output(name) != nullptr; });
}

std::string Export::describe_outputs() const {
  std::vector<Port> ports = model_.outputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!outputs_[i].shape.empty()) ports[i].shape = outputs_[i].shape;
  }
  return to_string(ports);
}

bool Export::is_from_quantized_folder() const { return model_.graph.quantization != nullptr; }

bool Export::has_input(std::string_view name) const {
  return std::ranges::count(model_.inputs, name, &Port::name) > 0;
}

std::string Export::metadata(const std::string& key) const {
  return model_.metadata.contains(key) ? model_.metadata.at(key) : "";
}

std::optional<int64_t> Export::named_classes() const { return model_.classes; }

bool Export::has_weight(std::string_view part) const {
  return std::ranges::any_of(model_.graph.values, [&](const Value& value) {
    return value.constant.defined() && value.name.find(part) != std::string::npos;
  });
}

bool Export::has(std::string_view op) const { return contains(model_.graph, op); }

std::vector<size_t> Export::results_of(std::string_view op) const {
  std::vector<size_t> results;
  for (const Node& node : model_.graph.nodes) {
    if (name_of(node.op) == op) results.push_back(node.outputs[0]);
  }
  return results;
}

std::string_view Export::op(size_t value) const {
  return producers_[value] < 0 ? "" : name_of(model_.graph.nodes[producers_[value]].op);
}

std::vector<size_t> Export::inputs(size_t value) const {
  if (producers_[value] < 0) return {};
  std::vector<size_t> read = model_.graph.nodes[producers_[value]].inputs;
  for (size_t& input : read) input = before_casts(input);
  return read;
}

std::vector<std::string_view> Export::input_ops(size_t value) const {
  const std::vector<size_t> read = inputs(value);
  std::vector<std::string_view> ops;
  ops.reserve(read.size());
  for (const size_t input : read) ops.push_back(op(input));
  return ops;
}

size_t Export::origin(size_t value) const {
  return before<Cast, Expand, Flatten, Gather, GatherElements, GatherNd, Quantize, Reshape, Slice,
                Split, Squeeze, Transpose, Unsqueeze>(model_.graph, producers_, value);
}

Shape Export::shape(size_t value) const {
  return example_[value].type.value_or(TensorType()).shape;
}

size_t Export::before_casts(size_t value) const {
  return before<Cast, Quantize>(model_.graph, producers_, value);
}

}  // namespace boxcar
