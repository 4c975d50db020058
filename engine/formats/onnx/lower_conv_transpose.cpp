// A transposed convolution of two spatial axes. The forms that ConvTranspose lacks become an
// ordinary convolution.

#include "engine/formats/onnx/node_import.h"

namespace boxcar {
namespace {

/// No model comes near it, and it keeps the arithmetic on shapes from overflow.
constexpr int64_t kLargestAttribute = 1 << 15;

/// Attributes with `count` numbers, each at least `least`, which is also the default.
Shape numbers(const NodeImport& node, std::string_view name, size_t count, int64_t least) {
  Shape given = node.integers(name, Shape(count, least));
  node.support_only(given.size() == count, "other than two spatial axes");
  for (const int64_t number : given)
    require(number >= least && number <= kLargestAttribute, "its ", name, " are ",
            to_string(given));
  return given;
}

ValueId shaped(NodeImport& node, ValueId x, const ValueIds& extents) {
  return node.add(Reshape{true}, {x, node.add(Concat{}, extents)});
}

/// Where its windows neither overlap nor leave gaps: a 1x1 convolution with a
/// filter for each tap, whose results are then dealt out to their pixels.
ValueId by_taps(NodeImport& node, const Shape& weight, ValueId bias) {
  const ValueId x = node.input(0);
  const Shape taps = {weight[2], weight[3]};
  const ValueId filters =
      node.reshaped(node.add(Transpose{{2, 3, 1, 0}}, {node.input(1)}), {-1, weight[0], 1, 1});
  const ValueId biases = node.add(Tile{}, {bias, node.list({element_count(taps)})});
  const ValueId images = node.shape_of(x, 0, 1);
  const ValueId sides = node.shape_of(x, 2);
  const ValueId apart = shaped(node, node.add(Conv{}, {x, filters, biases}),
                               {images, node.list({taps[0], taps[1], weight[1]}), sides});
  return shaped(node, node.add(Transpose{{0, 3, 4, 1, 5, 2}}, {apart}),
                {images, node.list({weight[1]}), node.add(Mul{}, {sides, node.list(taps)})});
}

ValueId padded(NodeImport& node, ValueId x, ValueId margins, const Shape& axes) {
  return node.add(Pad{}, {x, margins, node.list({}), node.list(axes)});
}

/// The input, with zeros after each pixel up to the stride.
ValueId spread_out(NodeImport& node, const Shape& strides) {
  const ValueId x = node.input(0);
  const ValueId cells = padded(node, node.add(Unsqueeze{}, {x, node.list({3, 5})}),
                               node.list({0, 0, strides[0] - 1, strides[1] - 1}), {3, 5});
  return shaped(
      node, cells,
      {node.shape_of(x, 0, 2), node.add(Mul{}, {node.shape_of(x, 2), node.list(strides)})});
}

/// [C, K / groups, h, w] -> [K, C / groups, h, w], with each filter turned half round.
ValueId as_filters(NodeImport& node, int64_t groups) {
  const ValueId weight = node.input(1);
  const ValueId turned =
      node.add(Slice{}, {weight, node.list({-1, -1}), node.list({INT64_MIN, INT64_MIN}),
                         node.list({2, 3}), node.list({-1, -1})});
  const ValueId depth =
      node.add(Binary::Kind::kDiv, node.shape_of(weight, 0, 1), node.list({groups}));
  const ValueId grouped =
      shaped(node, turned, {node.list({groups}), depth, node.shape_of(weight, 1)});
  return shaped(node, node.add(Transpose{{0, 2, 1, 3, 4}}, {grouped}),
                {node.list({-1}), depth, node.shape_of(weight, 2)});
}

}  // namespace

ValueIds lower_conv_transpose(NodeImport& node) {
  node.support_only(!node.has("output_shape"), "output_shape");
  node.support_only(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}) < 2,
                    "auto_pad");
  const Shape strides = numbers(node, "strides", 2, 1);
  const Shape dilations = numbers(node, "dilations", 2, 1);
  const Shape pads = numbers(node, "pads", 4, 0);
  const Shape extra = numbers(node, "output_padding", 2, 0);
  const int64_t groups = node.integer("group", 1);
  require(groups >= 1 && groups <= kLargestAttribute, "it has ", groups, " groups");
  node.support_only(dilations[0] == dilations[1], "two different dilations");

  const ValueId weight = node.input(1);
  const ValueId filters = node.add(Mul{}, {node.shape_of(weight, 1, 2), node.list({groups})});
  const ValueId bias = node.has_input(2) ? node.input(2) : node.filled(filters, 0);
  const Tensor known = node.constant_of(weight);
  if (known.defined() && strides[0] == strides[1] && strides[0] <= ConvTranspose::kMostStride &&
      dilations[0] == 1 && pads == Shape(4, pads[0]) && extra[0] == extra[1]) {
    const ConvTranspose op{static_cast<int>(strides[0]), static_cast<int>(pads[0]),
                           static_cast<int>(extra[0]), static_cast<int>(groups)};
    return node.add(op, {node.input(0), weight, bias}, 1);
  }
  if (known.defined() && known.type.rank() == 4 && strides == Shape{known.dim(2), known.dim(3)} &&
      groups == 1 && dilations[0] == 1 && pads == Shape(4) && extra == Shape(2)) {
    return {by_taps(node, known.shape(), bias)};
  }

  const ValueId reach =
      node.add(Mul{}, {node.add(Binary::Kind::kSub, node.shape_of(weight, 2), node.list({1})),
                       node.list(dilations)});
  const Shape less = {pads[0], pads[1], pads[2] + strides[0] - 1 - extra[0],
                      pads[3] + strides[1] - 1 - extra[1]};
  const ValueId margins =
      node.add(Binary::Kind::kSub, node.add(Concat{}, {reach, reach}), node.list(less));
  const Conv conv{{.dilation = static_cast<int>(dilations[0])}, static_cast<int>(groups)};
  return node.add(
      conv,
      {padded(node, spread_out(node, strides), margins, {2, 3}), as_filters(node, groups), bias},
      1);
}

}  // namespace boxcar
