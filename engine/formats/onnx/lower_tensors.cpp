#include "engine/formats/onnx/node_import.h"

namespace boxcar {
namespace {

ValueIds constant(NodeImport& node) {
  for (const char* name : {"value_int", "value_ints", "value_float", "value_floats"}) {
    if (!node.has(name)) continue;
    const OnnxAttribute& value = node.attribute(name);
    const std::string_view key = name;
    const Tensor listed = key.starts_with("value_int")
                              ? Tensor::list(value.integers)
                              : Tensor::floats({std::ssize(value.reals)}, value.reals);
    return {node.constant(key.ends_with('s') ? listed : listed.reshaped({}))};
  }
  node.support_only(node.has("value") && node.attribute("value").tensor.defined(),
                    "text or a sparse tensor");
  return {node.constant(node.attribute("value").tensor)};
}

ValueIds constant_of_shape(NodeImport& node) {
  const Tensor value = node.has("value") ? node.attribute("value").tensor : Tensor::zeros({});
  node.support_only(value.defined() && value.type.elements() == 1, "a value that is no number");
  return node.add(Expand{}, {node.constant(value.reshaped({})), node.input(0)}, 1);
}

ValueIds concat(NodeImport& node) {
  ValueIds parts;
  for (size_t i = 0; i < node.input_count(); ++i) parts.push_back(node.input(i));
  return node.add(Concat{node.integer("axis", 0)}, parts, 1);
}

ValueIds slice(NodeImport& node) {
  return node.add(Slice{},
                  {node.input(0), node.list_input(1, "starts"), node.list_input(2, "ends"),
                   node.list_input(3, "axes"), node.optional_input(4)},
                  1);
}

ValueIds split(NodeImport& node) {
  const Split op{node.integer("axis", 0), static_cast<int64_t>(node.output_count())};
  return node.add(op, {node.input(0), node.list_input(1, "split")}, node.output_count());
}

ValueIds pad(NodeImport& node) {
  const Pad op{node.choice<Pad::Mode>("mode", {"constant", "reflect", "edge", "wrap"})};
  const ValueId value =
      node.has("value") ? node.scalar(node.real("value", 0)) : node.optional_input(2);
  return node.add(op, {node.input(0), node.list_input(1, "pads"), value, node.optional_input(3)},
                  1);
}

ValueId non_zero(NodeImport& node, ValueId x) {
  return node.add(NonZero{}, {node.add(Cast{DType::kBool}, {x})});
}

ValueIds compress(NodeImport& node) {
  const ValueId kept = node.reshaped(non_zero(node, node.input(1)), {-1});
  const ValueId x = node.has("axis") ? node.input(0) : node.reshaped(node.input(0), {-1});
  return node.add(Gather{node.integer("axis", 0)}, {x, kept}, 1);
}

/// Keeps the elements on one side of a diagonal of the last two axes.
ValueIds triangle(NodeImport& node) {
  const ValueId x = node.input(0);
  const auto indices = [&](ValueId extent) {
    return node.add(Range{}, {node.scalar(0, extent), extent, node.scalar(1, extent)});
  };
  const ValueId rows = node.add(Unsqueeze{}, {indices(node.shape_of(x, -2, -1)), node.list({1})});
  const ValueId diagonals = node.add(Binary::Kind::kSub, indices(node.shape_of(x, -1)), rows);
  const ValueId last = node.has_input(1) ? node.input(1) : node.list({0});
  const ValueId kept =
      node.add(Compare{Compare::Kind::kGreaterOrEqual},
               node.flag("upper", true) ? ValueIds{diagonals, last} : ValueIds{last, diagonals});
  return node.add(Where{}, {kept, x, node.scalar(0, x)}, 1);
}

Scatter scatter_of(const NodeImport& node) {
  return node.choice<Scatter>("reduction", {"none", "add", "mul", "min", "max"});
}

template <class Known>
Lowering along_axis(size_t inputs, int64_t otherwise) {
  return direct(inputs, [=](NodeImport& node) { return Known{node.integer("axis", otherwise)}; });
}

Lowering with_axes(const Op& op) {
  return [op](NodeImport& node) {
    return node.add(op, {node.input(0), node.list_input(1, "axes")}, 1);
  };
}

}  // namespace

Lowerings tensor_lowerings() {
  return {
      {"Compress", compress},
      {"Concat", concat},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"Expand", direct(2, Expand{})},
      {"Flatten", along_axis<Flatten>(1, 1)},
      {"Gather", along_axis<Gather>(2, 0)},
      {"GatherElements", along_axis<GatherElements>(2, 0)},
      {"GatherND",
       direct(2, [](NodeImport& node) { return GatherNd{node.integer("batch_dims", 0)}; })},
      {"Identity", [](NodeImport& node) -> ValueIds { return {node.input(0)}; }},
      {"NonZero", [](NodeImport& node) -> ValueIds { return {non_zero(node, node.input(0))}; }},
      {"Pad", pad},
      {"Reshape", direct(2, [](NodeImport& node) { return Reshape{node.flag("allowzero")}; })},
      {"Scatter", along_axis<ScatterElements>(3, 0)},
      {"ScatterElements",
       direct(3,
              [](NodeImport& node) {
                return ScatterElements{node.integer("axis", 0), scatter_of(node)};
              })},
      {"ScatterND", direct(3, [](NodeImport& node) { return ScatterNd{scatter_of(node)}; })},
      {"Shape", direct(1,
                       [](NodeImport& node) {
                         return ShapeOf{node.integer("start", 0), node.integer("end", INT64_MAX)};
                       })},
      {"Size",
       [](NodeImport& node) {
         const Reduce product{Reduce::Kind::kProduct, /*keep_axes=*/false};
         return node.add(product, {node.shape_of(node.input(0)), node.list({})}, 1);
       }},
      {"Slice", slice},
      {"Split", split},
      {"Squeeze", with_axes(Squeeze{})},
      {"Tile", direct(2, Tile{})},
      {"Transpose", direct(1, [](NodeImport& node) { return Transpose{node.integers("perm")}; })},
      {"Trilu", triangle},
      {"Unsqueeze", with_axes(Unsqueeze{})},
  };
}

}  // namespace boxcar
