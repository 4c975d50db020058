#pragma once

#include <optional>

#include "engine/formats/onnx/node_import.h"

namespace boxcar {

/// What a quantized tensor's codes stand for: scale * (code - zero point), with one of each, or one
/// for each place along an axis. It adds its nodes through the one that it was read from.
class Coding {
 public:
  /// From the node's input at `scale`, and the zero point after it, which may be left out.
  Coding(NodeImport& node, size_t scale, int64_t axis = 1);
  /// That of codes which are known already.
  Coding(NodeImport& node, const Rounding& known);

  /// For codes without a zero point to show their type.
  void make_signed() { is_signed_ = true; }

  /// With a constant scale, codes that `to_codes` made give back the floats that it rounded.
  ValueId to_floats(ValueId codes) const;
  /// The codes are spelt out, and drop away unless something reads them as they are.
  ValueId to_codes(ValueId x) const;

 private:
  bool is_constant() const { return !scales_.empty(); }
  /// Null unless the numbers make one.
  SharedGrid grid(bool is_signed) const;
  ValueId along(ValueId x, const std::vector<float>& numbers) const;
  Tensor dequantized(const Tensor& codes) const;

  NodeImport& node_;
  int64_t axis_;
  bool is_signed_ = false;
  bool shows_type_ = true;
  // Either these, which only a run gives,
  ValueId scale_ = 0;
  std::optional<ValueId> zero_;
  // or these.
  std::vector<float> scales_;
  std::vector<float> zeros_;
};

/// `codes` less their zero point, as floats.
ValueId steps_from_zero(NodeImport& node, ValueId codes, std::optional<ValueId> zero, int64_t axis);

}  // namespace boxcar
