#include "engine/formats/onnx/coding.h"

#include "engine/graph/ops/axes.h"
#include "engine/tensor/visit_dtype.h"

namespace boxcar {
namespace {

using enum Binary::Kind;

/// How far a signed byte's codes lie below a Grid's.
constexpr float kSignedOffset = 128;

std::vector<float> floats_of(const Tensor& tensor) {
  std::vector<float> values;
  values.reserve(tensor.type.elements());
  visit_dtype(tensor.type.dtype, [&]<class T>(T) {
    for (const T value : tensor.values<const T>()) values.push_back(static_cast<float>(value));
  });
  return values;
}

/// `list`, shaped to broadcast along that axis of `x`.
ValueId laid_along(NodeImport& node, ValueId list, ValueId x, int64_t axis) {
  if (axis == -1) return list;
  require(axis < int64_t{kMostAxes}, "its axis is ", axis);
  const ValueId ones = node.add(kMin, node.shape_of(x, axis + 1), node.list({1}));
  return node.add(Reshape{}, {list, node.add(Concat{}, {node.list({-1}), ones})});
}

}  // namespace

ValueId steps_from_zero(NodeImport& node, ValueId codes, std::optional<ValueId> zero,
                        int64_t axis) {
  const ValueId x = node.add(Cast{}, {codes});
  return zero ? node.add(kSub, x, laid_along(node, node.add(Cast{}, {*zero}), x, axis)) : x;
}

Coding::Coding(NodeImport& node, size_t scale, int64_t axis)
    : node_(node),
      axis_(axis),
      shows_type_(node.has_input(scale + 1)),
      scale_(node.input(scale)),
      zero_(node.given_input(scale + 1)) {
  const Tensor scales = node.constant_of(scale_);
  const Tensor zeros = zero_ ? node.constant_of(*zero_) : Tensor();
  if (!scales.defined() || (zero_ && !zeros.defined())) return;
  scales_ = floats_of(scales);
  zeros_ = zero_ ? floats_of(zeros) : std::vector<float>(scales_.size());
  // One of a type that Boxcar lacks was read as empty, and is reported by that type.
  node.support_only(!zeros_.empty(), "codes of another type than uint8 or int8");
  if (zeros_.size() == 1 && !scales_.empty()) zeros_.assign(scales_.size(), float{zeros_[0]});
  require(zeros_.size() == scales_.size(), "it has ", scales_.size(), " scales and ", zeros_.size(),
          " zero points");
  is_signed_ = zero_ && zeros.type.dtype != DType::kU8;
}

Coding::Coding(NodeImport& node, const Rounding& known)
    : node_(node),
      axis_(known.grid->axis),
      is_signed_(known.is_signed),
      scales_(known.grid->scales),
      zeros_(known.grid->zeros.begin(), known.grid->zeros.end()) {
  for (float& zero : zeros_) zero -= is_signed_ ? kSignedOffset : 0;
}

SharedGrid Coding::grid(bool is_signed) const {
  Grid grid{scales_, {}, axis_};
  grid.zeros.reserve(scales_.size());
  for (size_t i = 0; i < scales_.size(); ++i) {
    const float code = zeros_[i] + (is_signed ? kSignedOffset : 0);
    if (!std::isnormal(scales_[i]) || scales_[i] < 0 || !(code >= 0 && code <= Grid::kLastCode)) {
      return nullptr;
    }
    grid.zeros.push_back(static_cast<uint8_t>(code));
  }
  return std::make_shared<const Grid>(std::move(grid));
}

ValueId Coding::along(ValueId x, const std::vector<float>& numbers) const {
  if (numbers.size() == 1) return node_.scalar(numbers[0]);
  return laid_along(node_, node_.constant(Tensor::floats({std::ssize(numbers)}, numbers)), x,
                    axis_);
}

Tensor Coding::dequantized(const Tensor& codes) const {
  Tensor values = Tensor::floats(codes.shape(), floats_of(codes));
  const int64_t channels = std::ssize(scales_);
  int64_t stride = values.type.elements();
  if (channels > 1) {
    const size_t axis = axis_in(axis_, codes.shape().size());
    require(codes.shape()[axis] == channels, "it has ", channels, " scales for axis ", axis, " of ",
            to_string(codes.shape()));
    stride = values.type.strides()[axis];
  }
  for (int64_t first = 0; first < values.type.elements(); first += stride) {
    const int64_t channel = first / stride % channels;
    for (float& value : values.values<float>().subspan(first, stride)) {
      value = (value - zeros_[channel]) * scales_[channel];
    }
  }
  return values;
}

ValueId Coding::to_floats(ValueId codes) const {
  if (!is_constant()) {
    const ValueId steps = steps_from_zero(node_, codes, zero_, axis_);
    return node_.add(Mul{}, {steps, laid_along(node_, scale_, steps, axis_)});
  }
  if (const Tensor constant = node_.constant_of(codes); constant.defined()) {
    return node_.constant(dequantized(constant));
  }
  const Rounding* known = node_.rounding_of(codes);
  const bool is_signed = known != nullptr ? known->is_signed : is_signed_;
  const SharedGrid own = grid(is_signed);
  if (known != nullptr && own && *own == *known->grid) return known->floats;
  const ValueId steps = node_.add(kSub, node_.add(Cast{}, {codes}), along(codes, zeros_));
  const ValueId x = node_.add(Mul{}, {steps, along(codes, scales_)});
  // This changes nothing, and tells the layer after it of the grid. Signed codes might be int32.
  return own && shows_type_ && !is_signed ? node_.add(Quantize{own}, {x}) : x;
}

ValueId Coding::to_codes(ValueId x) const {
  const Cast bytes{is_signed_ ? DType::kI32 : DType::kU8};
  const auto steps_of = [&](ValueId floats, ValueId scales) {
    return node_.add(Unary::Kind::kRound, node_.add(kDiv, floats, scales));
  };
  if (!is_constant()) {
    ValueId sum = steps_of(x, laid_along(node_, scale_, x, axis_));
    if (zero_) sum = node_.add(kAdd, sum, laid_along(node_, node_.add(Cast{}, {*zero_}), x, axis_));
    const auto as_codes = [&](ValueId id) {
      return zero_ ? node_.add(Cast{}, {id, *zero_}) : node_.add(bytes, {id});
    };
    // A cast saturates, so this is 0 for unsigned codes.
    const ValueId least = node_.add(Cast{}, {as_codes(node_.scalar(-kSignedOffset))});
    const ValueId most = node_.add(kAdd, least, node_.scalar(Grid::kLastCode));
    return as_codes(node_.add(kMin, node_.add(kMax, sum, least), most));
  }
  const SharedGrid own = grid(is_signed_);
  require(own != nullptr, "a scale of it is not a positive number; quantize the model again");
  const ValueId rounded = node_.add(Quantize{own}, {x});
  const ValueId steps = steps_of(rounded, along(rounded, scales_));
  const ValueId codes = node_.add(bytes, {node_.add(Add{}, {steps, along(rounded, zeros_)})});
  node_.roundings()[codes] = {rounded, own, is_signed_};
  return codes;
}

}  // namespace boxcar
