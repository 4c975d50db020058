#include "engine/formats/onnx/coding.h"

// A QuantizeLinear and the DequantizeLinear after it become one Quantize, and operators that move
// the codes between them move those floats.

namespace boxcar {
namespace {

constexpr int64_t kOnnxUint8 = 2;
constexpr int64_t kOnnxInt8 = 3;

Coding coding_of(NodeImport& node) {
  node.support_only(node.integer("block_size", 0) == 0, "block_size");
  return {node, 1, node.integer("axis", 1)};
}

ValueIds quantize(NodeImport& node) {
  Coding coding = coding_of(node);
  const int64_t type = node.integer("output_dtype", 0);
  node.support_only(type == 0 || type == kOnnxUint8 || type == kOnnxInt8,
                    "codes of another type than uint8 or int8");
  if (type == kOnnxInt8) coding.make_signed();
  return {coding.to_codes(node.input(0))};
}

ValueIds dequantize(NodeImport& node) { return {coding_of(node).to_floats(node.input(0))}; }

// dynamic_layers.h takes the next three out of the files that quantize_dynamic writes.

ValueIds quantize_by_own_range(NodeImport& node) {
  using enum Binary::Kind;
  const ValueId x = node.input(0);
  const ValueId nought = node.scalar(0);
  const auto end = [&](Reduce::Kind reduction, Binary::Kind bound) {
    const Reduce op{reduction, /*keep_axes=*/false};
    return node.add(bound, node.add(op, {x, node.list({})}), nought);
  };
  const ValueId least = end(Reduce::Kind::kMin, kMin);
  const ValueId width = node.add(kSub, end(Reduce::Kind::kMax, kMax), least);
  // ONNX Runtime gives a tensor of zeros a scale of 1.
  const ValueId is_flat = node.add(Compare{Compare::Kind::kEqual}, {width, nought});
  const ValueId step = node.add(kDiv, width, node.scalar(Grid::kLastCode));
  const ValueId scale = node.add(Where{}, {is_flat, node.scalar(1), step});
  const auto steps_of = [&](ValueId id) {
    return node.add(Unary::Kind::kRound, node.add(kDiv, id, scale));
  };
  const ValueId zero = steps_of(node.add(Unary::Kind::kNeg, least));
  const Cast bytes{DType::kU8};
  return {node.add(bytes, {node.add(kAdd, steps_of(x), zero)}), scale, node.add(bytes, {zero})};
}

/// The axes are those along which the two factors' zero points may vary.
Lowering on_integers(const char* type, int64_t first_axis, int64_t second_axis) {
  return [=](NodeImport& node) {
    const ValueId first = steps_from_zero(node, node.input(0), node.given_input(2), first_axis);
    const ValueId second = steps_from_zero(node, node.input(1), node.given_input(3), second_axis);
    const ValueId sums = node.lower_as(type, {first, second})[0];
    return node.add(Cast{DType::kI32}, {node.add(Unary::Kind::kRound, sums)}, 1);
  };
}

}  // namespace

std::optional<ValueIds> lower_on_codes(const std::string& type, NodeImport& node) {
  static const std::set<std::string> measures = {"ArgMax", "ArgMin", "Shape", "Size"};
  static const std::set<std::string> moves = {
      "Expand", "Flatten", "Gather",  "MaxPool",   "Pad",       "Reshape", "Resize",
      "Slice",  "Split",   "Squeeze", "Transpose", "Unsqueeze", "Upsample"};
  const Rounding* known = node.has_input(0) ? node.rounding_of(node.input(0)) : nullptr;
  if (known == nullptr || known->grid->per_channel() ||
      !(measures.contains(type) || moves.contains(type))) {
    return std::nullopt;
  }
  const Coding coding(node, *known);
  NodeImport::GivenInputs inputs(std::max<size_t>(node.input_count(), type == "Pad" ? 3 : 1));
  inputs[0] = known->floats;
  for (size_t i = 1; i < inputs.size(); ++i) inputs[i] = node.given_input(i);
  if (type == "Pad") inputs[2] = coding.to_floats(inputs[2].value_or(node.scalar(0)));
  ValueIds results = node.lower_as(type, std::move(inputs));
  if (moves.contains(type)) {
    for (ValueId& result : results) result = coding.to_codes(result);
  }
  return results;
}

Lowerings quantization_lowerings() {
  return {{"ConvInteger", on_integers("Conv", 1, 0)},
          {"DequantizeLinear", dequantize},
          {"DynamicQuantizeLinear", quantize_by_own_range},
          {"MatMulInteger", on_integers("MatMul", -2, -1)},
          {"QuantizeLinear", quantize},
          // ONNX Runtime's own, which are the same for bytes.
          {"com.microsoft.DequantizeLinear", dequantize},
          {"com.microsoft.QuantizeLinear", quantize}};
}

}  // namespace boxcar
