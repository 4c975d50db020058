#include <algorithm>
#include <set>
#include <utility>

#include "engine/base/error.h"
#include "engine/graph/printer.h"
#include "engine/graph/quantization.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

void check_fit(const Graph& graph, const Node& node, const LayerQuantization& layer) {
  const Shape& filter = graph.values[node.inputs[kWeight]].type.shape;
  const auto fits = [](const auto& numbers, int64_t count) { return std::ssize(numbers) == count; };
  require(fits(layer.input.scales, filter[is_dense(node.op) ? 1 : 0]) &&
              (!layer.output || fits(layer.output->scales, filter[0])) &&
              fits(layer.bias_correction, filter[0]),
          "its calibration does not fit its weights of ", to_string(filter),
          "; quantize the model again");
}

class Rewrite {
 public:
  Rewrite(Graph& graph, bool rounds_activations)
      : graph_(graph), uses_(graph.use_counts()), rounds_activations_(rounds_activations) {}

  void keep(Node node) { nodes_.push_back(std::move(node)); }

  void quantize(Node node, const LayerQuantization& layer) {
    check_fit(graph_, node, layer);
    if (is_dense(node.op)) round_parameters(node, layer);
    if (!rounds_activations_) return keep(std::move(node));

    const ValueId rounded = add_twin(node.inputs[kInput]);
    add_quantize(node, layer.input, std::exchange(node.inputs[kInput], rounded), rounded);
    if (!layer.output || layer.op != describe(node)) return keep(std::move(node));
    const ValueId result = std::exchange(node.outputs[0], add_twin(node.outputs[0]));
    keep(node);
    add_quantize(node, *layer.output, node.outputs[0], result);
  }

  std::vector<Node> finish() && { return std::move(nodes_); }

 private:
  void round_parameters(Node& node, const LayerQuantization& layer) {
    const ValueId weight = node.inputs[kWeight];
    if (!rounded_.contains(weight)) {
      const Value& original = graph_.values[weight];
      rounded_[weight] =
          graph_.add_constant(original.name, round_weights(original.constant, layer.input));
    }
    node.inputs[kWeight] = rounded_[weight];
    // Let go at once, so that loading never holds two copies of a backbone.
    if (--uses_[weight] == 0) graph_.values[weight].constant = {};

    const Value& bias = graph_.values[node.inputs[kBias]];
    const Tensor corrected(bias.type);
    std::ranges::transform(bias.constant.values<const float>(), layer.bias_correction,
                           corrected.as<float>(), std::plus{});
    node.inputs[kBias] = graph_.add_constant(bias.name, corrected);
  }

  ValueId add_twin(ValueId id) {
    const Value& like = graph_.values[id];
    graph_.values.push_back({.name = like.name, .type = like.type, .typed = like.typed});
    return graph_.values.size() - 1;
  }

  void add_quantize(const Node& layer, Grid grid, ValueId from, ValueId to) {
    grid.axis = channel_axis(layer.op);
    const Quantize op{std::make_shared<const Grid>(std::move(grid))};
    keep({layer.name, op, {from}, {to}, layer.live_rows});
  }

  Graph& graph_;
  std::vector<int> uses_;
  bool rounds_activations_;
  std::map<ValueId, ValueId> rounded_;  ///< By the original weight.
  std::vector<Node> nodes_;
};

}  // namespace

void quantize_layers(Graph& graph, const PassTarget& target) {
  if (graph.quantization == nullptr) return;
  if (graph.quantization->inspect) graph.quantization->inspect(graph);
  const auto& layers = graph.quantization->layers;
  const std::vector<std::string> keys = layer_keys(graph);
  const std::set<std::string> present(keys.begin(), keys.end());
  // Earlier releases made a Conv of an imported ConvTranspose, and calibrated it under this name.
  std::set<std::string> transposed;
  for (const Node& node : graph.nodes) {
    if (is_any_of<ConvTranspose>(node.op)) transposed.insert(node.name);
  }
  for (const auto& [key, layer] : layers) {
    if (transposed.contains(key.substr(0, key.rfind('#')))) continue;
    require(!key.empty() && present.contains(key), "the calibration is for a layer ", quote(key),
            ", which the model does not have with these settings; quantize the model with them");
  }

  Rewrite rewrite(graph, target.factors == Precision::kInt8);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (const auto found = layers.find(keys[i]); found != layers.end()) {
      with_context(quote(keys[i]), [&] { rewrite.quantize(graph.nodes[i], found->second); });
    } else {
      rewrite.keep(graph.nodes[i]);
    }
  }
  graph.nodes = std::move(rewrite).finish();
}

}  // namespace boxcar
