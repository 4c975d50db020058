#include <cstring>
#include <thread>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/runtime/executor.h"
#include "engine/runtime/memory_plan.h"
#include "tests/support/graphs.h"
#include "tests/support/interpret.h"

namespace boxcar {
namespace {

Graph residual_blocks(int count) {
  SeededGraph graph;
  ValueId y = graph.x;
  for (int i = 0; i < count; ++i) {
    y = graph.relu(graph.sum(graph.norm(graph.conv(graph.relu(graph.conv(y, 16)), 16, 1)), y));
  }
  return std::move(graph).finish({y});
}

Tensor run(const CompiledModel& model, const Tensor& input, Arena& arena,
           Profiler* profiler = nullptr) {
  const WriteInput write = [&](const TensorView& view) { copy_elements(input, view); };
  return execute(model, *model.plan({input.shape()}, 2), {write}, arena, profiler)[0];
}

TEST(MemoryPlan, SlotsInUseAtOnceNeverOverlap) {
  Random random;
  for (int trial = 0; trial < 50; ++trial) {
    std::vector<Slot> slots(40);
    for (Slot& slot : slots) {
      slot = {static_cast<size_t>(random.between(1, 5000)), random.between(0, 30)};
      slot.last = slot.first + random.between(0, 8);
    }
    const size_t total = place_slots(slots);
    for (const Slot& a : slots) {
      ASSERT_EQ(a.offset % kAlignment, 0);
      ASSERT_LE(a.offset + a.bytes, total);
      for (const Slot& b : slots) {
        if (&a == &b || a.last < b.first || b.last < a.first) continue;
        ASSERT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
      }
    }
  }
}

TEST(Runtime, APlanLeavesOutWhatOnlyLaterOutputsNeed) {
  SeededGraph graph;
  const ValueId first = graph.conv(graph.x, 16);
  const ValueId second = graph.conv(graph.conv(first, 32), 32);
  const CompiledModel model(std::move(graph).finish({first, second}), make_cpu_backend(), 1);
  const Tensor input = Random().uniform(model.graph().values[model.graph().inputs[0]].type.shape);
  const auto whole = model.plan({input.shape()}, 1);
  const auto part = model.plan({input.shape()}, 1, 1);
  EXPECT_EQ(part->steps.size() + 2, whole->steps.size());
  EXPECT_EQ(model.plan({input.shape()}, 1, 2), whole);

  Arena arena;
  const WriteInput write = [&](const TensorView& view) { copy_elements(input, view); };
  const std::vector<Tensor> alone = execute(model, *part, {write}, arena);
  ASSERT_EQ(alone.size(), 1U);
  const Tensor beside = execute(model, *whole, {write}, arena)[0];
  EXPECT_EQ(std::memcmp(alone[0].data, beside.data, beside.type.bytes()), 0);
}

TEST(Runtime, ADeeperChainNeedsNoMoreArena) {
  const auto bytes = [](int blocks) {
    return CompiledModel(residual_blocks(blocks), make_reference_backend(), 1)
        .plan({{1, 16, 32, 32}}, 1)
        ->arena_bytes;
  };
  EXPECT_EQ(bytes(20), bytes(2));
}

TEST(Runtime, OneModelAndArenaServeEveryShapeWhateverTheArenaHeld) {
  const Graph graph = residual_blocks(3);
  for (const auto& backend : {make_reference_backend(), make_cpu_backend()}) {
    const CompiledModel model(graph, backend, 2);
    Random random;
    Arena arena;
    for (const Shape& shape : {Shape{1, 16, 5, 6}, Shape{3, 16, 13, 2}, Shape{1, 16, 1, 1}}) {
      const size_t bytes = model.plan({shape}, 2)->arena_bytes;
      std::memset(arena.reserve(*backend, bytes), 0xff, bytes);  // NaNs.
      const Tensor input = random.uniform(shape);
      EXPECT_TRUE(are_close(run(model, input, arena), interpret(graph, {input})[0]));
    }
  }
}

TEST(Runtime, AResidualIsOverwrittenOnlyOnceNothingElseNeedsIt) {
  const auto arena_bytes = [](bool needed_later) {
    SeededGraph seeded;
    const ValueId wide = seeded.relu(seeded.conv(seeded.x, 600, 1));
    const ValueId y = seeded.sum(seeded.conv(seeded.x, 600, 1), wide);
    const ValueId own_input = seeded.sum(seeded.conv(y, 600, 1), y);
    const ValueId last = needed_later ? seeded.node("mul", Mul{}, {own_input, wide}) : y;
    const Graph graph = std::move(seeded).finish({last});
    const CompiledModel model(graph, make_cpu_backend(), 2);
    const Tensor input = Random().uniform({1, 16, 9, 10});
    Arena arena;
    EXPECT_TRUE(are_close(run(model, input, arena), interpret(graph, {input})[0]));
    return arena.bytes();
  };
  const size_t one_map = f32({1, 600, 9, 10}).bytes();
  EXPECT_LT(arena_bytes(false), 2 * one_map);
  EXPECT_GT(arena_bytes(true), 3 * one_map);
}

TEST(Runtime, TheAlgorithmsForALargeExampleServeASmallInput) {
  SeededGraph seeded;
  seeded.x = seeded.input("large", f32({1, 16, 64, 64}));
  const ValueId y = seeded.conv(seeded.x, 16);
  Graph graph = std::move(seeded).finish({y});
  graph.inputs.erase(graph.inputs.begin());
  const CompiledModel model(graph, make_cpu_backend(), 1);
  for (const int64_t side : {1, 7}) {
    const Tensor input = Random().uniform({2, 16, side, side});
    Arena arena;
    Profiler profiler;
    EXPECT_TRUE(are_close(run(model, input, arena, &profiler), interpret(graph, {input})[0]));
    EXPECT_EQ(profiler.operators()[0].info.kernel, "winograd6x3:" + cpu_instruction_set());
  }
}

TEST(Runtime, PlansAreReusedAndBounded) {
  const CompiledModel model(residual_blocks(1), make_cpu_backend(), 1);
  EXPECT_EQ(model.plan({{1, 16, 4, 4}}, 1), model.plan({{1, 16, 4, 4}}, 1));
  EXPECT_NE(model.plan({{1, 16, 4, 4}}, 1), model.plan({{1, 16, 4, 4}}, 2));
  for (int width = 1; width < 500; ++width) model.plan({{1, 16, 4, width}}, 1);
  EXPECT_EQ(model.cached_plans(), CompiledModel::kMostPlans);
}

TEST(Runtime, WorkersShareAModel) {
  const CompiledModel model(residual_blocks(2), make_cpu_backend(), 1);
  const Tensor input = Random().uniform({2, 16, 11, 12});
  std::vector<Tensor> results(4);
  {
    std::vector<std::jthread> workers;
    workers.reserve(results.size());
    for (Tensor& result : results) {
      workers.emplace_back([&] {
        Arena arena;
        for (int i = 0; i < 3; ++i) result = run(model, input, arena);
      });
    }
  }
  Arena arena;
  for (const Tensor& result : results) EXPECT_TRUE(are_close(result, run(model, input, arena), 0));
}

TEST(Runtime, TheProfileAddsUpEachOperator) {
  const CompiledModel model(residual_blocks(1), make_cpu_backend(), 1);
  Arena arena;
  Profiler profiler;
  for (int i = 0; i < 2; ++i) run(model, Tensor::zeros({1, 16, 4, 5}), arena, &profiler);
  ASSERT_EQ(profiler.operators().size(), 2);
  const OperatorProfile& first = profiler.operators()[0];
  EXPECT_EQ(first.info.op, "Conv+Relu");
  EXPECT_EQ(first.info.kernel, "winograd4x3:" + cpu_instruction_set());
  EXPECT_EQ(first.runs, 2);
  EXPECT_GT(first.seconds, 0);
  EXPECT_EQ(first.multiply_adds, 2 * (4 * 5 * 16) * (16 * 9));
  EXPECT_EQ(first.multiply_adds_done, 2 * (2 * 36) * (16 * 16)) << "two tiles a run";
}

}  // namespace
}  // namespace boxcar
