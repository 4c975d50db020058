#include <limits>

#include "engine/formats/onnx/node_import.h"

namespace boxcar {
namespace {

using enum Binary::Kind;
using enum Compare::Kind;
using enum Unary::Kind;

Lowering chained(const Op& op) {
  return [op](NodeImport& node) -> ValueIds {
    ValueId result = node.input(0);
    for (size_t i = 1; i < node.input_count(); ++i) result = node.add(op, {result, node.input(i)});
    return {result};
  };
}

Lowering swapped(Compare::Kind kind) {
  return [kind](NodeImport& node) {
    return node.add(Compare{kind}, {node.input(1), node.input(0)}, 1);
  };
}

ValueIds clip(NodeImport& node) {
  ValueId x = node.input(0);
  if (node.has("min")) x = node.add(kMax, x, node.scalar(node.real("min", 0), x));
  if (node.has("max")) x = node.add(kMin, x, node.scalar(node.real("max", 0), x));
  if (node.has_input(1)) x = node.add(kMax, x, node.input(1));
  if (node.has_input(2)) x = node.add(kMin, x, node.input(2));
  return {x};
}

ValueIds hard_sigmoid(NodeImport& node) {
  const float alpha = node.real("alpha", 0.2F);
  const float beta = node.real("beta", 0.5F);
  if (std::abs(alpha - 1.0F / 6) < 1e-7F && beta == 0.5F) {
    return node.add(Activate{Activation::kHardSigmoid}, {node.input(0)}, 1);
  }
  const ValueId line =
      node.add(kAdd, node.add(kMul, node.input(0), node.scalar(alpha)), node.scalar(beta));
  return {node.add(kMin, node.add(kMax, line, node.scalar(0)), node.scalar(1))};
}

ValueIds gelu(NodeImport& node) {
  const ValueId x = node.input(0);
  if (node.choice("approximate", {"none", "tanh"}) == 0) {
    return node.add(Activate{Activation::kGelu}, {x}, 1);
  }
  // (1 + tanh(y)) / 2 is sigmoid(2y).
  const float factor = 2 * std::sqrt(2 / std::numbers::pi_v<float>);
  const ValueId square = node.add(kMul, node.add(kMul, x, x), node.scalar(0.044715F * factor));
  const ValueId twice = node.add(kMul, node.add(kAdd, square, node.scalar(factor)), x);
  return {node.add(kMul, x, node.add(Activate{Activation::kSigmoid}, {twice}))};
}

ValueIds elu(NodeImport& node) {
  const ValueId x = node.input(0);
  const ValueId curve = node.add(kExp, node.add(kMin, x, node.scalar(0)));
  const ValueId below =
      node.add(kMul, node.add(kSub, curve, node.scalar(1)), node.scalar(node.real("alpha", 1)));
  return {node.add(kAdd, node.add(kMax, x, node.scalar(0)), below)};
}

/// The exponent has a dtype of its own, and the result that of the base.
ValueIds power(NodeImport& node) {
  const ValueId x = node.input(0);
  const Tensor exponent = node.constant_of(node.input(1));
  if (exponent.defined() && exponent.type.elements() == 1 && number_of(exponent) == 2) {
    return {node.add(kPow, x, node.add(Cast{}, {node.input(1), x}))};
  }
  const auto wide = [&](size_t input) { return node.add(Cast{DType::kF64}, {node.input(input)}); };
  const ValueId base = wide(0);
  return node.add(Cast{}, {node.add(kPow, base, wide(1)), x}, 1);
}

ValueIds is_inf(NodeImport& node) {
  const ValueId x = node.input(0);
  const auto equals = [&](const char* attribute, float sign) {
    using Limits = std::numeric_limits<float>;
    const float wanted =
        node.flag(attribute, true) ? sign * Limits::infinity() : Limits::quiet_NaN();
    return node.add(Compare{kEqual}, {x, node.scalar(wanted, x)});
  };
  const ValueId positive = equals("detect_positive", 1);
  return {node.add(kMax, positive, equals("detect_negative", -1))};
}

ValueId reduced(NodeImport& node, Reduce::Kind kind, ValueId x) {
  const Reduce op{kind, node.flag("keepdims", true), !node.flag("noop_with_empty_axes")};
  return node.add(op, {x, node.list_input(1, "axes")});
}

Lowering reduction(Reduce::Kind kind) {
  return [kind](NodeImport& node) -> ValueIds { return {reduced(node, kind, node.input(0))}; };
}

ValueId sum_of_squares(NodeImport& node) {
  return reduced(node, Reduce::Kind::kSum, node.add(kMul, node.input(0), node.input(0)));
}

Lowering best_index(bool largest) {
  return [largest](NodeImport& node) -> ValueIds {
    const TopK op{node.integer("axis", 0), largest, node.flag("select_last_index")};
    const ValueId index = node.add(op, {node.input(0), node.list({1})}, 2)[1];
    return {node.flag("keepdims", true) ? index
                                        : node.add(Squeeze{}, {index, node.list({op.axis})})};
  };
}

}  // namespace

Lowerings arithmetic_lowerings() {
  return {
      {"Abs", direct(1, Unary{kAbs})},
      {"Add", direct(2, Add{})},
      {"And", direct(2, Binary{kMin})},
      {"ArgMax", best_index(true)},
      {"ArgMin", best_index(false)},
      {"Cast", direct(1, [](NodeImport& node) { return Cast{onnx_dtype(node.integer("to", 0))}; })},
      {"CastLike", direct(2, Cast{})},
      {"Ceil", direct(1, Unary{kCeil})},
      {"Clip", clip},
      {"Cos", direct(1, Unary{kCos})},
      {"CumSum", direct(2,
                        [](NodeImport& node) {
                          return CumSum{node.flag("exclusive"), node.flag("reverse")};
                        })},
      {"Div", direct(2, Binary{kDiv})},
      {"Elu", elu},
      {"Equal", direct(2, Compare{kEqual})},
      {"Erf", direct(1, Unary{kErf})},
      {"Exp", direct(1, Unary{kExp})},
      {"Floor", direct(1, Unary{kFloor})},
      {"Gelu", gelu},
      {"Greater", direct(2, Compare{kGreater})},
      {"GreaterOrEqual", direct(2, Compare{kGreaterOrEqual})},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", direct(1, Activate{Activation::kHardSwish})},
      {"IsInf", is_inf},
      {"IsNaN",
       [](NodeImport& node) {
         return node.add(Compare{kNotEqual}, {node.input(0), node.input(0)}, 1);
       }},
      {"LeakyRelu", direct(1,
                           [](NodeImport& node) {
                             return Unary{kLeakyRelu, node.real("alpha", 0.01F)};
                           })},
      {"Less", swapped(kGreater)},
      {"LessOrEqual", swapped(kGreaterOrEqual)},
      {"Log", direct(1, Unary{kLog})},
      {"Max", chained(Binary{kMax})},
      {"Min", chained(Binary{kMin})},
      {"Mish",
       [](NodeImport& node) -> ValueIds {
         return {
             node.add(kMul, node.input(0), node.add(kTanh, node.add(kSoftplus, node.input(0))))};
       }},
      {"Mod", direct(2, [](NodeImport& node) { return Binary{node.flag("fmod") ? kFmod : kMod}; })},
      {"Mul", direct(2, Mul{})},
      {"Neg", direct(1, Unary{kNeg})},
      {"Not",
       [](NodeImport& node) {
         const ValueId no = node.constant(Tensor::zeros({}, DType::kBool));
         return node.add(Compare{kEqual}, {node.input(0), no}, 1);
       }},
      {"Or", direct(2, Binary{kMax})},
      {"PRelu", direct(2, Binary{kPRelu})},
      {"Pow", power},
      {"Range", direct(3, Range{})},
      {"Reciprocal", direct(1, Unary{kReciprocal})},
      {"ReduceL1",
       [](NodeImport& node) -> ValueIds {
         return {reduced(node, Reduce::Kind::kSum, node.add(kAbs, node.input(0)))};
       }},
      {"ReduceL2",
       [](NodeImport& node) -> ValueIds { return {node.add(kSqrt, sum_of_squares(node))}; }},
      {"ReduceMax", reduction(Reduce::Kind::kMax)},
      {"ReduceMean", reduction(Reduce::Kind::kMean)},
      {"ReduceMin", reduction(Reduce::Kind::kMin)},
      {"ReduceProd", reduction(Reduce::Kind::kProduct)},
      {"ReduceSum", reduction(Reduce::Kind::kSum)},
      {"ReduceSumSquare", [](NodeImport& node) -> ValueIds { return {sum_of_squares(node)}; }},
      {"Relu", direct(1, Activate{Activation::kRelu})},
      {"Round", direct(1, Unary{kRound})},
      {"Sigmoid", direct(1, Activate{Activation::kSigmoid})},
      {"Sign", direct(1, Unary{kSign})},
      {"Sin", direct(1, Unary{kSin})},
      {"Softplus", direct(1, Unary{kSoftplus})},
      {"Sqrt", direct(1, Unary{kSqrt})},
      {"Sub", direct(2, Binary{kSub})},
      {"Sum", chained(Add{})},
      {"Swish",
       [](NodeImport& node) {
         node.support_only(node.real("alpha", 1) == 1, "an alpha other than 1");
         return node.add(Activate{Activation::kSilu}, {node.input(0)}, 1);
       }},
      {"Tanh", direct(1, Unary{kTanh})},
      {"TopK",
       [](NodeImport& node) {
         const TopK op{node.integer("axis", -1), node.flag("largest", true)};
         const ValueId count = node.has("k") ? node.list({node.integer("k", 1)}) : node.input(1);
         return node.add(op, {node.input(0), count}, 2);
       }},
      {"Where", direct(3, Where{})},
      {"Xor", direct(2, Compare{kNotEqual})},
  };
}

}  // namespace boxcar
