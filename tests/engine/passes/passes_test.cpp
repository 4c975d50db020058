#include "engine/passes/passes.h"

#include "engine/graph/printer.h"
#include "engine/graph/quantization.h"
#include "tests/support/errors.h"
#include "tests/support/graphs.h"
#include "tests/support/interpret.h"

namespace boxcar {
namespace {

class Passes : public testing::Test, protected SeededGraph {
 protected:
  /// The operators left after the passes, which must not have changed the results.
  std::string optimized(const ValueIds& outputs) {
    const Tensor data = random.uniform(shape(x));
    Graph graph = std::move(*this).finish(outputs);
    const std::vector<Tensor> before = interpret(graph, {data});
    optimize(graph, {[](const Op& op, const std::vector<Tensor>& inputs) {
                       return evaluate(*make_reference_backend(), op, inputs);
                     },
                     [](Activation activation) { return activation != Activation::kGelu; },
                     compute_on_host});
    const std::vector<Tensor> after = interpret(graph, {data});
    for (size_t i = 0; i < before.size(); ++i) EXPECT_TRUE(are_close(after[i], before[i]));

    std::vector<std::string> names;
    names.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) names.push_back(describe(node));
    return join(names, " ");
  }
};

TEST_F(Passes, AResidualBlockBecomesItsConvolutions) {
  const ValueId branch = norm(conv(relu(norm(conv(x, 8))), 4));
  EXPECT_EQ(optimized({relu(sum(branch, norm(conv(x, 4, 1))))}), "Conv+Relu Conv Conv+Add+Relu");
}

TEST_F(Passes, AGeluIsFoundInAnyOrderAndOnlyWithItsOwnNumbers) {
  const auto number = [&](float value) { return constant("number", floats({}, {value})); };
  const auto times = [&](ValueId a, ValueId b) { return node("product", Mul{}, {a, b}); };
  const auto gate = [&](ValueId scaled) {
    return node("gate", Add{}, {node("erf", Unary{Unary::Kind::kErf}, {scaled}), number(1)});
  };
  const auto over = [&](float by) {
    return node("div", Binary{Binary::Kind::kDiv}, {x, number(by)});
  };
  const float root = std::sqrt(2.0F);
  EXPECT_EQ(optimized({times(times(x, gate(over(root))), number(0.5F)),
                       times(x, times(number(0.5F), gate(times(number(1 / root), x)))),
                       times(times(x, gate(over(1.4F))), number(0.5F))}),
            "Gelu Gelu Div Erf Add Mul Mul");
}

TEST_F(Passes, APyramidsResizeGoesIntoItsLateralConvolution) {
  const ValueId above = conv(x, 4, 3, 2);
  const ValueId lateral = conv(x, 4, 1);
  EXPECT_EQ(optimized({sum(lateral, node("resize", ResizeNearest{}, {above, lateral}))}),
            "Conv Conv+Resize+Add");
}

TEST_F(Passes, AConstantForEachChannelJoinsTheBias) {
  const ValueId y = node("bias", Add{}, {values({9, 1, 1}), conv(x, 9)});
  const ValueId along_rows = node("other", Add{}, {conv(y, 9), values({9})});
  EXPECT_EQ(optimized({along_rows}), "Conv Conv Add");
}

TEST_F(Passes, ATransposedConvolutionTakesAllButAResidual) {
  const auto upsampled = [&] {
    return node("up", ConvTranspose{2, 1, 0, 2}, {x, values({16, 3, 4, 4}), values({6})});
  };
  const ValueId scaled = node("scale", Mul{}, {upsampled(), values({6, 1, 1})});
  const ValueId ended = relu(node("bias", Add{}, {norm(scaled), values({6, 1, 1})}));
  EXPECT_EQ(optimized({sum(upsampled(), ended)}), "ConvTranspose+Relu ConvTranspose Add");
}

TEST_F(Passes, ATransposedConvolutionThatWasCalibratedAsAConvStaysInFloats) {
  graph().quantization = std::make_shared<Quantization>(Quantization{{{"up", {"Conv"}}}});
  const ValueId y = node("up", ConvTranspose{2}, {x, values({16, 3, 2, 2}), values({3})});
  EXPECT_EQ(optimized({y}), "ConvTranspose");
}

TEST_F(Passes, OnlyAPointwiseExpansionThatNothingElseReadsJoinsADepthwiseConvolution) {
  const auto depthwise = [&](ValueId from) {
    return node("depthwise", Conv{{2, 1}, 24}, {from, values({24, 1, 3, 3}), values({24})});
  };
  const ValueId joined = relu(depthwise(relu(conv(x, 24, 1))));
  const ValueId shared = conv(x, 24, 1);
  EXPECT_EQ(optimized({joined, shared, depthwise(shared), depthwise(conv(x, 24, 3))}),
            "ExpandedDepthwise+Relu Conv Conv Conv Conv");
}

TEST_F(Passes, PoolingJoinsOnlyAConvolutionThatCoversItsRegions) {
  const auto head = [&](int size) {
    const ValueId pooled = node(
        "pool", RoiAlign{{0.5F}, size},
        {constant("boxes", random.boxes({5, 4}, 16)), constant("counts", ints({2}, {2, 3})), x});
    return relu(node("head", Conv{}, {pooled, values({4, 16, 3, 3}), values({4})}));
  };
  EXPECT_EQ(optimized({head(3), head(4)}), "RoiLinear+Relu RoiAlign Conv+Relu");
}

TEST_F(Passes, ConstantsFoldAndDeadNodesGo) {
  relu(x);
  EXPECT_EQ(optimized({node("scale", Mul{}, {x, relu(conv(values({1, 2, 1, 1}), 16))})}), "Mul");
}

TEST_F(Passes, AResultThatOthersReadIsLeftAlone) {
  const ValueId y = conv(x, 16);
  EXPECT_EQ(optimized({norm(y), relu(y), sum(y, x), y}), "Conv BatchNorm Relu Add");
}

TEST_F(Passes, NothingMovesAheadOfAnActivationOrAResidual) {
  const ValueId y = norm(sum(relu(conv(x, 16)), x));
  EXPECT_EQ(optimized({sum(sum(conv(y, 16), x), y)}), "Conv+Relu Add BatchNorm Conv+Add Add");
}

TEST_F(Passes, OnlyWhatTheBackendFusesIsFused) {
  EXPECT_EQ(optimized({node("gelu", Activate{Activation::kGelu}, {conv(x, 4)})}), "Conv Gelu");
}

TEST_F(Passes, ASharedWeightKeepsItsValueForItsOtherUser) {
  const ValueIds inputs = {x, constant("w", random.weight({4, 16, 1, 1})), values({4})};
  const ValueId first = norm(node("a", Conv{}, inputs));
  EXPECT_EQ(optimized({first, norm(node("b", Conv{}, inputs)), node("c", Conv{}, inputs)}),
            "Conv Conv Conv");
}

TEST_F(Passes, AnExportedNormAndSiluJoinTheirConvolution) {
  const ValueId y = sum(node("scale", Mul{}, {conv(x, 16), values({1, 16, 1, 1})}), x);
  const ValueId gate = node("sigmoid", Activate{Activation::kSigmoid}, {y});
  EXPECT_EQ(optimized({node("silu", Mul{}, {gate, y})}), "Conv+Add+Silu");
}

TEST_F(Passes, AProductWithAConstantIsALinearLayer) {
  const ValueId y = node("product", MatMul{}, {x, values({9, 5})});
  EXPECT_EQ(optimized({relu(node("bias", Add{}, {y, values({5})}))}), "Linear+Relu");
}

TEST_F(Passes, AttentionIsFoundOnlyWithASoftmaxOverItsKeys) {
  const auto attend = [&](int64_t axis) {
    const ValueId keys = node("keys", Transpose{{0, 1, 3, 2}}, {x});
    const ValueId scores =
        node("scale", Mul{}, {node("scores", MatMul{}, {x, keys}), values({}, 0.2F, 0.4F)});
    const ValueId weights =
        node("softmax", Softmax{axis}, {node("mask", Add{}, {values({7}), scores})});
    return node("mix", MatMul{}, {weights, x});
  };
  EXPECT_EQ(optimized({attend(3), attend(2)}),
            "Transpose ScaledAttention Transpose MatMul Mul Add Softmax MatMul");
}

TEST_F(Passes, ANegativeVarianceIsNamed) {
  const ValueId y = norm(conv(x, 16), -2);
  EXPECT_THAT([&] { optimized({y}); }, FailsWith("has a running variance of -"));
}

}  // namespace
}  // namespace boxcar
