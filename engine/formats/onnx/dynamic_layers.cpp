// quantize_dynamic writes a layer as
//
//   codes, scale, zero = DynamicQuantizeLinear(x)
//   y = Cast(ConvInteger(codes, weights, zero, weights' zero)) * (scale * weights' scale)
//
// or with MatMulInteger, and adds a convolution's bias after that. It may also transpose the codes,
// and dequantize those.

#include "engine/formats/onnx/dynamic_layers.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "engine/base/error.h"

namespace boxcar {
namespace {

/// Far more than a file has in a row. It ends the search in one whose nodes form a cycle.
constexpr size_t kLongestChain = 16;

/// Empty if it is left out.
std::string input_of(const OnnxNode& node, size_t index) {
  return index < node.inputs.size() ? node.inputs[index] : "";
}

class Restorer {
 public:
  explicit Restorer(const OnnxGraph& source) : source_(source), result_(source) {
    for (const OnnxNode& node : source.nodes) {
      for (const std::string& output : node.outputs) {
        if (!output.empty()) writers_.emplace(output, &node);
      }
    }
  }

  OnnxGraph finish() && {
    for (size_t i = 0; i < source_.nodes.size(); ++i) {
      const OnnxNode& node = source_.nodes[i];
      if (node.outputs.size() != 1) continue;
      std::optional<OnnxNode> restored = node.type == "Mul"                ? layer(node)
                                         : node.type == "Add"              ? biased_layer(node)
                                         : node.type == "DequantizeLinear" ? unrounded(node)
                                                                           : std::nullopt;
      if (!restored) continue;
      restored->outputs = node.outputs;
      result_.nodes[i] = *std::move(restored);
    }
    return std::move(result_);
  }

 private:
  const OnnxNode* writer(const std::string& value, std::string_view type) const {
    const auto found = writers_.find(value);
    return found != writers_.end() && found->second->type == type ? found->second : nullptr;
  }

  /// Undefined unless it is an initializer, or an exporter's other name for one.
  Tensor constant(std::string name) const {
    if (const OnnxNode* alias = writer(name, "Identity")) name = input_of(*alias, 0);
    const auto found = source_.initializers.find(name);
    return found != source_.initializers.end() ? found->second : Tensor();
  }

  /// Adds a node, and returns the name of its result.
  std::string add(OnnxNode node) {
    node.outputs = {cat(node.inputs[0], ":floats:", result_.nodes.size())};
    return result_.nodes.emplace_back(std::move(node)).outputs[0];
  }

  /// What a DynamicQuantizeLinear rounded, if it gave these three.
  std::optional<std::string> activations(std::string codes, const std::string& scale,
                                         const std::string& zero) {
    std::vector<const OnnxNode*> turns;
    while (turns.size() < kLongestChain && writer(codes, "Transpose") != nullptr) {
      codes = input_of(*turns.emplace_back(writer(codes, "Transpose")), 0);
    }
    const OnnxNode* rounding = writer(codes, "DynamicQuantizeLinear");
    if (rounding == nullptr || rounding->outputs != std::vector{codes, scale, zero}) {
      return std::nullopt;
    }
    std::string floats = input_of(*rounding, 0);
    for (auto turn = turns.rbegin(); turn != turns.rend(); ++turn) {
      floats = add({(*turn)->name, "Transpose", {floats}, {}, (*turn)->attributes});
    }
    return floats;
  }

  /// One side of an integer product, in floats, if `scale` is its own.
  std::optional<std::string> factor(const OnnxNode& product, size_t side,
                                    const std::string& scale) {
    const std::string codes = input_of(product, side);
    const std::string zero = input_of(product, 2 + side);
    const Tensor scales = constant(scale);
    if (!scales.defined() || !constant(codes).defined()) return activations(codes, scale, zero);
    const bool by_column = product.type == "MatMulInteger" && side == 1 && scales.type.rank() == 1;
    if (scales.type.elements() != 1 && !by_column) return std::nullopt;
    if (!zero.empty() &&
        (!constant(zero).defined() || constant(zero).type.elements() != scales.type.elements())) {
      return std::nullopt;
    }
    OnnxNode weights{codes, "DequantizeLinear", {codes, scale, zero}};
    weights.attributes["axis"].integers = {-1};
    return add(std::move(weights));
  }

  std::optional<OnnxNode> layer(const OnnxNode& scaling) {
    const OnnxNode* cast = writer(input_of(scaling, 0), "Cast");
    const OnnxNode* scales = writer(input_of(scaling, 1), "Mul");
    if (cast == nullptr || scales == nullptr) return std::nullopt;
    const OnnxNode* conv = writer(input_of(*cast, 0), "ConvInteger");
    const OnnxNode* product = conv != nullptr ? conv : writer(input_of(*cast, 0), "MatMulInteger");
    if (product == nullptr) return std::nullopt;
    const auto first = factor(*product, 0, input_of(*scales, 0));
    const auto second = factor(*product, 1, input_of(*scales, 1));
    if (!first || !second) return std::nullopt;
    return OnnxNode{product->name,
                    conv != nullptr ? "Conv" : "MatMul",
                    {*first, *second},
                    {},
                    product->attributes};
  }

  /// The bias goes back into its Conv, since exporters are recognised by their last nodes.
  std::optional<OnnxNode> biased_layer(const OnnxNode& sum) {
    const OnnxNode* scaling = writer(input_of(sum, 0), "Mul");
    const OnnxNode* reshape = writer(input_of(sum, 1), "Reshape");
    if (scaling == nullptr || reshape == nullptr) return std::nullopt;
    const Tensor bias = constant(input_of(*reshape, 0));
    const Tensor shape = constant(input_of(*reshape, 1));
    if (!bias.defined() || bias.type.rank() != 1 || !shape.defined() ||
        shape.type.dtype != DType::kI64 ||
        !std::ranges::equal(shape.values<const int64_t>(), std::array{1, -1, 1, 1})) {
      return std::nullopt;
    }
    std::optional<OnnxNode> conv = layer(*scaling);
    if (!conv || conv->type != "Conv") return std::nullopt;
    conv->inputs.push_back(reshape->inputs[0]);
    return conv;
  }

  std::optional<OnnxNode> unrounded(const OnnxNode& node) {
    const auto floats = activations(input_of(node, 0), input_of(node, 1), input_of(node, 2));
    return floats ? std::optional(OnnxNode{node.name, "Identity", {*floats}}) : std::nullopt;
  }

  const OnnxGraph& source_;
  OnnxGraph result_;
  std::unordered_map<std::string_view, const OnnxNode*> writers_;
};

}  // namespace

OnnxGraph restore_dynamic_layers(const OnnxGraph& graph) { return Restorer(graph).finish(); }

}  // namespace boxcar
