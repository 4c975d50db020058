#include "engine/formats/onnx/node_import.h"
#include "engine/graph/ops/axes.h"
#include "engine/tensor/visit_dtype.h"

// A QuantizeLinear and the DequantizeLinear after it become one Quantize. The codes between them
// are spelt out too, and drop away unless something else reads them.

namespace boxcar {
namespace {

constexpr int64_t kOnnxUint8 = 2;
constexpr int64_t kOnnxInt8 = 3;

std::vector<float> floats_of(const Tensor& tensor) {
  std::vector<float> values;
  visit_dtype(tensor.type.dtype, [&]<class T>(T) {
    for (const T value : tensor.values<const T>()) values.push_back(static_cast<float>(value));
  });
  return values;
}

/// A node's scales and zero points: one of each, or one for each place along its axis.
struct Parameters {
  explicit Parameters(NodeImport& node) : axis(node.integer("axis", 1)) {
    const Tensor scale = node.constant_of(node.input(1));
    const Tensor zero = node.has_input(2) ? node.constant_of(node.input(2)) : Tensor();
    node.support_only(node.integer("block_size", 0) == 0, "block_size");
    node.support_only(scale.defined() && (zero.defined() || !node.has_input(2)),
                      "a scale or a zero point that is not constant");
    scales = floats_of(scale);
    zeros = zero.defined() ? floats_of(zero) : std::vector<float>(scales.size());
    // One of a type that Boxcar lacks was read as empty, and is reported by that type.
    node.support_only(!zeros.empty(), "codes of another type than uint8 or int8");
    require(zeros.size() == scales.size(), "it has ", scales.size(), " scales and ", zeros.size(),
            " zero points");
    is_signed = zero.defined() && zero.type.dtype != DType::kU8;
  }

  /// Null unless they make one.
  SharedGrid grid() const {
    Grid grid{scales, {}, axis};
    for (size_t i = 0; i < scales.size(); ++i) {
      const float code = zeros[i] + (is_signed ? 128.0F : 0.0F);
      if (!std::isnormal(scales[i]) || scales[i] < 0 || !(code >= 0 && code <= Grid::kLastCode)) {
        return nullptr;
      }
      grid.zeros.push_back(static_cast<uint8_t>(code));
    }
    return std::make_shared<const Grid>(std::move(grid));
  }

  /// `numbers`, shaped to broadcast against `x`.
  ValueId along(NodeImport& node, ValueId x, const std::vector<float>& numbers) const {
    if (numbers.size() == 1) return node.scalar(numbers[0]);
    const ValueId list = node.constant(Tensor::floats({std::ssize(numbers)}, numbers));
    if (axis == -1) return list;
    require(axis < int64_t{kMostAxes}, "its axis is ", axis);
    const ValueId ones = node.add(Binary::Kind::kMin, node.shape_of(x, axis + 1), node.list({1}));
    return node.add(Reshape{}, {list, node.add(Concat{}, {node.list({-1}), ones})});
  }

  int64_t axis;
  std::vector<float> scales;
  std::vector<float> zeros;
  bool is_signed = false;
};

ValueIds quantize(NodeImport& node) {
  Parameters parameters(node);
  const int64_t type = node.integer("output_dtype", 0);
  node.support_only(type == 0 || type == kOnnxUint8 || type == kOnnxInt8,
                    "codes of another type than uint8 or int8");
  if (type == kOnnxInt8) parameters.is_signed = true;
  const SharedGrid grid = parameters.grid();
  require(grid != nullptr, "a scale of it is not a positive number; quantize the model again");

  const ValueId x = node.add(Quantize{grid}, {node.input(0)});
  const ValueId steps = node.add(Binary::Kind::kDiv, x, parameters.along(node, x, grid->scales));
  const ValueId sum = node.add(
      Add{}, {node.add(Unary::Kind::kRound, steps), parameters.along(node, x, parameters.zeros)});
  const ValueId codes = node.add(Cast{parameters.is_signed ? DType::kI32 : DType::kU8}, {sum});
  node.roundings()[codes] = {x, grid, parameters.is_signed};
  return {codes};
}

Tensor dequantized(const Tensor& codes, const Parameters& parameters) {
  Tensor values = Tensor::floats(codes.shape(), floats_of(codes));
  const int64_t channels = std::ssize(parameters.scales);
  int64_t stride = values.type.elements();
  if (channels > 1) {
    const size_t axis = axis_in(parameters.axis, codes.shape().size());
    require(codes.shape()[axis] == channels, "it has ", channels, " scales for axis ", axis, " of ",
            to_string(codes.shape()));
    stride = values.type.strides()[axis];
  }
  for (int64_t first = 0; first < values.type.elements(); first += stride) {
    const int64_t channel = first / stride % channels;
    for (float& value : values.values<float>().subspan(first, stride)) {
      value = (value - parameters.zeros[channel]) * parameters.scales[channel];
    }
  }
  return values;
}

ValueIds dequantize(NodeImport& node) {
  Parameters parameters(node);
  const ValueId codes = node.input(0);
  if (const Tensor constant = node.constant_of(codes); constant.defined()) {
    return {node.constant(dequantized(constant, parameters))};
  }
  if (const auto known = node.roundings().find(codes); known != node.roundings().end()) {
    parameters.is_signed = known->second.is_signed;
    const SharedGrid grid = parameters.grid();
    if (grid && *grid == *known->second.grid) return {known->second.floats};
  }
  const ValueId steps = node.add(Binary::Kind::kSub, node.add(Cast{}, {codes}),
                                 parameters.along(node, codes, parameters.zeros));
  const ValueId x = node.add(Mul{}, {steps, parameters.along(node, codes, parameters.scales)});
  // This changes nothing, and tells the layer after it of the grid. Signed codes might be int32.
  const SharedGrid grid = node.has_input(2) && !parameters.is_signed ? parameters.grid() : nullptr;
  return {grid ? node.add(Quantize{grid}, {x}) : x};
}

}  // namespace

Lowerings quantization_lowerings() {
  return {{"DequantizeLinear", dequantize},
          {"QuantizeLinear", quantize},
          // ONNX Runtime's own, which are the same for bytes.
          {"com.microsoft.DequantizeLinear", dequantize},
          {"com.microsoft.QuantizeLinear", quantize}};
}

}  // namespace boxcar
