#include "engine/formats/onnx/coding.h"

// The QOperator form. Each of these is an ordinary operator between a DequantizeLinear for each
// operand and a QuantizeLinear, so a file becomes the same graph as its twin in the QDQ form.

namespace boxcar {
namespace {

/// The floats of the codes at input `first`, whose scale and zero point follow them.
ValueId operand(NodeImport& node, size_t first, int64_t axis = 1) {
  return Coding(node, first + 1, axis).to_floats(node.input(first));
}

/// The operator `type`, rounded by the scale at input `scale`. Without a zero point, the result's
/// codes are of the same type as those at input `like`.
ValueIds rounded(NodeImport& node, std::string_view type, NodeImport::GivenInputs inputs,
                 size_t scale, size_t like = 0) {
  node.support_only(!node.flag("channels_last"), "channels_last");
  Coding coding(node, scale);
  if (!node.has_input(scale + 1)) {
    const Rounding* known = node.rounding_of(node.input(like));
    const Tensor constant = node.constant_of(node.input(like));
    node.support_only(known != nullptr || constant.defined(), "no zero point for its result");
    if (known != nullptr ? known->is_signed : constant.type.dtype != DType::kU8) {
      coding.make_signed();
    }
  }
  return {coding.to_codes(node.lower_as(type, std::move(inputs))[0])};
}

/// A bias is in steps of the product of the two factors' scales.
std::optional<ValueId> bias(NodeImport& node, size_t index, float factor = 1) {
  if (!node.has_input(index)) return std::nullopt;
  const ValueId product = node.add(Mul{}, {node.input(1), node.input(4)});
  const ValueId step = node.add(Mul{}, {product, node.scalar(factor)});
  return node.add(Mul{}, {node.add(Cast{}, {node.input(index)}), step});
}

ValueIds conv(NodeImport& node) {
  return rounded(node, "Conv", {operand(node, 0), operand(node, 3, 0), bias(node, 8)}, 6);
}

ValueIds matmul(NodeImport& node) {
  return rounded(node, "MatMul", {operand(node, 0, -2), operand(node, 3, -1)}, 6);
}

ValueIds gemm(NodeImport& node) {
  const NodeImport::GivenInputs inputs = {operand(node, 0),
                                          operand(node, 3, node.flag("transB") ? 0 : 1),
                                          bias(node, 6, node.real("alpha", 1))};
  return node.has_input(7) ? rounded(node, "Gemm", inputs, 7) : node.lower_as("Gemm", inputs);
}

ValueIds concat(NodeImport& node) {
  NodeImport::GivenInputs parts;
  parts.reserve(node.input_count() / 3);
  for (size_t first = 2; first < node.input_count(); first += 3) {
    parts.emplace_back(operand(node, first));
  }
  return rounded(node, "Concat", parts, 0, 2);
}

ValueIds where(NodeImport& node) {
  return rounded(node, "Where", {node.input(0), operand(node, 1), operand(node, 4)}, 7, 1);
}

Lowering unary(const char* type) {
  return [type](NodeImport& node) { return rounded(node, type, {operand(node, 0)}, 3); };
}

Lowering binary(const char* type) {
  return [type](NodeImport& node) {
    return rounded(node, type, {operand(node, 0), operand(node, 3)}, 6);
  };
}

}  // namespace

Lowerings qlinear_lowerings() {
  return {
      {"QLinearConv", conv},
      {"QLinearMatMul", matmul},
      {"com.microsoft.QGemm", gemm},
      {"com.microsoft.QLinearAdd", binary("Add")},
      {"com.microsoft.QLinearAveragePool", unary("AveragePool")},
      {"com.microsoft.QLinearConcat", concat},
      {"com.microsoft.QLinearGlobalAveragePool", unary("GlobalAveragePool")},
      {"com.microsoft.QLinearLeakyRelu", unary("LeakyRelu")},
      {"com.microsoft.QLinearMul", binary("Mul")},
      {"com.microsoft.QLinearSigmoid", unary("Sigmoid")},
      {"com.microsoft.QLinearSoftmax", unary("Softmax")},
      {"com.microsoft.QLinearWhere", where},
  };
}

}  // namespace boxcar
