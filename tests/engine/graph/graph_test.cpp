#include "engine/graph/builder.h"
#include "engine/graph/inference.h"
#include "engine/graph/printer.h"
#include "engine/graph/verifier.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

Graph conv_relu(const Shape& filter = {8, 3, 3, 3}) {
  GraphBuilder builder;
  const ValueId x = builder.input("x", f32({1, 3, 9, 9}));
  const ValueId y = builder.node(
      "conv", Conv{{.stride = 2}},
      {x, builder.constant("w", Tensor::zeros(filter)), builder.constant("b", Tensor::zeros({8}))});
  const ValueId z = builder.node("relu", Activate{Activation::kRelu}, {y});
  return std::move(builder).finish({z});
}

TEST(Graph, PrintsALineForEachNode) {
  EXPECT_EQ(to_string(conv_relu()),
            "conv = Conv(x, w, b) -> f32[1, 8, 4, 4]\nrelu = Relu(conv:0) -> f32[1, 8, 4, 4]\n");
}

TEST(Graph, TakesAnotherBatchAndSize) {
  const auto output_for = [graph = conv_relu()](const Shape& input) {
    return infer_values(graph, {{f32(input)}}, nullptr)[graph.outputs[0]].type;
  };
  EXPECT_EQ(output_for({5, 3, 21, 4}), f32({5, 8, 10, 1}));
  EXPECT_THAT([&] { output_for({1, 3, 2, 9}); }, FailsWith("conv (Conv): an extent of 2"));
}

TEST(Graph, AWrongWeightFailsAtItsLayer) {
  EXPECT_THAT(
      [] {
        conv_relu({8, 4, 3, 3});
      },
      FailsWith("conv (Conv): its weight should be f32[*, 3, *, *], but is f32[8, 4, 3, 3]"));
}

TEST(Graph, ASumThatPromisedOneShapeDoesNotBroadcast) {
  const Types types = {f32({2, 3}), f32({1, 3})};
  EXPECT_EQ(Add{}.infer(types)[0], f32({2, 3}));
  EXPECT_THAT([&] { Add{.same_shape = true}.infer(types); }, FailsWith("should be f32[2, 3]"));
  EXPECT_THAT([] { Mul{}.infer({f32({2, 3}), f32({2})}); }, FailsWith("cannot broadcast"));
}

TEST(Traits, NoneCanBeLeftOut) {
  using Listed = const Reads(&)[1];
  EXPECT_TRUE((std::is_constructible_v<Traits, const char*, Listed, Gives, Reuses, Gaps, Effort>));
  EXPECT_FALSE((std::is_constructible_v<Traits, const char*, Listed, Gives, Reuses, Gaps>));
  EXPECT_FALSE(std::is_default_constructible_v<Traits>);
}

TEST(Traits, TheLastInputStandsForAnyFurtherOnes) {
  const Op op = Slice{};
  EXPECT_FALSE(shapes_from(op, 0));
  EXPECT_TRUE(shapes_from(op, 1));
  EXPECT_TRUE(shapes_from(op, 40));
}

TEST(Graph, GroupsAndAnchorsMustDivideTheChannels) {
  const TensorType map = f32({1, 10, 2, 2});
  const Types norm = {map, f32({10}), f32({10})};
  EXPECT_THAT([&] { GroupNorm{4}.infer(norm); }, FailsWith("10 channels do not make 4 groups"));
  const BestAnchors op{.anchors = {std::vector<Box>(3)}};
  const Types heads = {f32({1, 3, 8, 8}), i32({1, 2}), f32({1, 1}), map, f32({1, 12, 2, 2})};
  EXPECT_THAT([&] { op.infer(heads); }, FailsWith("10 logits are not those of 3 anchors"));
}

TEST(Verifier, FindsEachKindOfFault) {
  const auto after = [](void (*damage)(Graph&)) {
    return [damage] {
      Graph graph = conv_relu();
      damage(graph);
      verify(graph);
    };
  };
  EXPECT_NO_THROW(after([](Graph&) {})());
  EXPECT_THAT(after([](Graph& g) { std::swap(g.nodes[0], g.nodes[1]); }),
              FailsWith("before it is written"));
  EXPECT_THAT(after([](Graph& g) { g.nodes.push_back(g.nodes[1]); }), FailsWith("a second time"));
  EXPECT_THAT(after([](Graph& g) { g.outputs = {99}; }), FailsWith("does not exist"));
  EXPECT_THAT(after([](Graph& g) { g.nodes[0].inputs.pop_back(); }),
              FailsWith("takes 3 to 4 inputs"));
  EXPECT_THAT(after([](Graph& g) { g.values.back().type = f32({1}); }),
              FailsWith("is recorded as"));
  EXPECT_THAT(after([](Graph& g) { g.nodes[1].live_rows = 0; }), FailsWith("row count"));
}

TEST(Anchors, StrideIsThePaddedSizeOverTheGridOnEachAxis) {
  const Proposals op{.anchors = {{{-8, -8, 8, 8}}}};
  const Box last = op.grid(0, {1, 3, 800, 1088}, {1, 5, 13, 17})[13 * 17 - 1];
  EXPECT_EQ(last.y1, 12 * 61 - 8);
  EXPECT_EQ(last.x1, 16 * 64 - 8);
}

}  // namespace
}  // namespace boxcar
