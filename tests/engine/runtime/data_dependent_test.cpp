// Shapes that follow from other shapes or from data, and graphs within graphs.

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/runtime/executor.h"
#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace boxcar {
namespace {

using testing::ElementsAre;

/// Makes a graph as the importer does, with no types but those of its constants.
struct Untyped {
  ValueId value() {
    graph.values.push_back({.typed = false});
    return graph.values.size() - 1;
  }
  ValueId input() { return graph.inputs.emplace_back(value()); }
  ValueId list(const Shape& values) { return graph.add_constant("", Tensor::list(values)); }
  ValueId number(float value) { return graph.add_constant("", floats({}, {value})); }
  ValueId add(Op op, ValueIds inputs) {
    return graph.nodes.emplace_back(Node{"node", std::move(op), std::move(inputs), {value()}})
        .outputs[0];
  }
  ValueId sum(ValueId x) { return add(Reduce{.keep_axes = false}, {x, list({})}); }
  ValueId above(ValueId x, float limit) {
    return add(Compare{Compare::Kind::kGreater}, {x, number(limit)});
  }

  std::shared_ptr<const Graph> finish(ValueIds outputs) {
    graph.outputs = std::move(outputs);
    return std::make_shared<const Graph>(graph);
  }

  Graph graph;
};

class DataDependent : public testing::Test, protected Untyped {
 protected:
  void compile(ValueId output) {
    graph.values[x] = {"x", f32({2})};
    model = std::make_unique<CompiledModel>(*finish({output}), make_cpu_backend(), 1);
  }

  std::vector<float> run(const std::vector<float>& values) {
    const Tensor data = floats({std::ssize(values)}, values);
    const WriteInput write = [&](const TensorView& view) { copy_elements(data, view); };
    const Tensor result = execute(*model, *model->plan({data.shape()}, 1), {write}, arena)[0];
    return {result.as<float>(), result.as<float>() + result.type.elements()};
  }

  ValueId x = input();
  std::unique_ptr<CompiledModel> model;
  Arena arena;
};

TEST_F(DataDependent, ArithmeticOnShapesIsDoneInThePlan) {
  const ValueId half = add(Binary{Binary::Kind::kDiv}, {add(ShapeOf{}, {x}), list({2})});
  compile(add(Slice{}, {x, half, list({INT64_MAX}), list({}), list({})}));
  EXPECT_THAT(run({1, 2, 3, 4, 5}), ElementsAre(3, 4, 5));
  EXPECT_THAT(run({1, 2}), ElementsAre(2));
  const auto plan = model->plan({{5}}, 1);
  ASSERT_EQ(plan->steps.size(), 1);
  EXPECT_FALSE(plan->steps[0].late);
}

TEST_F(DataDependent, OnePlanServesEveryCountEvenZero) {
  const ValueId places = add(Reshape{}, {add(NonZero{}, {above(x, 0)}), list({-1})});
  const ValueId kept = add(Gather{}, {x, places});
  // The renamed copy must keep its values when the original is negated in place.
  const ValueId alias = add(Reshape{}, {kept, list({-1})});
  compile(add(Concat{}, {add(Unary{Unary::Kind::kNeg}, {kept}), alias}));
  EXPECT_THAT(run({1, -2, 3}), ElementsAre(-1, -3, 1, 3));
  EXPECT_THAT(run({-1, -2, -3}), ElementsAre());
  EXPECT_GT(model->heap_bytes(), 0);
}

TEST_F(DataDependent, OnlyTheBranchThatIsTakenRuns) {
  Untyped twice;
  const ValueId own = twice.input();
  Untyped third;
  const If op{{twice.finish({twice.add(Concat{}, {own, own})}),
               third.finish({third.add(Gather{}, {third.input(), third.list({2})})})}};
  compile(add(op, {above(sum(x), 0), x, x}));
  EXPECT_THAT(run({1, 2}), ElementsAre(1, 2, 1, 2));
  EXPECT_THAT(run({1, 2, -4}), ElementsAre(-4));
  EXPECT_THAT([&] { run({1, -2}); }, FailsWith("index 2 is outside"));
}

TEST_F(DataDependent, ALoopEndsByItsConditionOrItsCount) {
  Untyped body;
  body.input();
  body.input();
  const ValueId halved = body.add(Mul{}, {body.input(), body.number(0.5F)});
  const Loop op{{body.finish({body.above(body.sum(halved), 1), halved})}, 1};
  compile(add(op, {list({4}), above(sum(x), 1), x}));
  EXPECT_THAT(run({0.5F}), ElementsAre(0.5F));
  EXPECT_THAT(run({1, 3}), ElementsAre(0.25F, 0.75F));
  EXPECT_THAT(run({160}), ElementsAre(10));
}

}  // namespace
}  // namespace boxcar
