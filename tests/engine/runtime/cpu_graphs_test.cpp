// What the CPU backend does across nodes: sharing memory, skipping cells and pairing products.

#include <gmock/gmock.h>

#include "tests/engine/quantize/narrow_backends.h"
#include "tests/support/graphs.h"
#include "tests/support/interpret.h"

namespace boxcar {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Each instruction set, and AVX-512 both with paired products and without.
std::vector<CpuOptions> float_ways() {
  std::vector<CpuOptions> ways;
  for (const InstructionSet set : supported_instruction_sets()) {
    for (const bool pairs : {false, true}) {
      if (!pairs || set == InstructionSet::kAvx512) ways.push_back({.set = set, .pairs = pairs});
    }
  }
  return ways;
}

class CpuGraphs : public testing::Test, protected SeededGraph {
 protected:
  /// Checks each way against the reference, and returns the kernels of the last.
  std::string check(ValueId result, const Shape& size, float tolerance = 5e-5F) {
    const Graph graph = std::move(*this).finish({result});
    const Tensor input = random.uniform(size);
    const Tensor expected = interpret(graph, {input})[0];
    std::string kernels;
    for (const CpuOptions& way : float_ways()) {
      const CompiledModel model(graph, make_cpu_backend(way), 2);
      Profiler profiler;
      const Tensor actual = run_on(model, {input}, 3, &profiler)[0];
      EXPECT_TRUE(are_close(actual, expected, tolerance)) << to_string(way.set);
      EXPECT_TRUE(are_close(run_on(model, {input}, 1)[0], actual, 0)) << to_string(way.set);
      kernels = kernels_of(profiler);
    }
    return kernels;
  }
};

TEST_F(CpuGraphs, JoiningAndCuttingChannelsCopiesNothing) {
  // Winograd, and then products of windows, on parts of wider maps.
  const ValueId stages = partial_stage(partial_stage(x, 32, 16), 12, 5);
  const ValueId pooled = node("pool", MaxPool{3, {1, 1}}, {stages});
  const ValueId filtered =
      node("depthwise", Conv{{1, 1}, 24},
           {pooled, constant("taps", random.weight({24, 1, 3, 3})), values({24})});
  const ValueId all = node("join", Concat{1}, {stages, pooled, filtered});
  const std::string kernels = check(conv(channels(all, 8, 72), 20, 3, 2), {2, 16, 9, 29});
  EXPECT_THAT(kernels, Not(HasSubstr("strided")));
  EXPECT_THAT(kernels, Not(HasSubstr("add")));
}

TEST_F(CpuGraphs, AMapThatIsJoinedTwiceIsCopiedOnce) {
  const ValueId shared = silu(conv(x, 16));
  const ValueId first = conv(node("join", Concat{1}, {shared, conv(shared, 8, 1)}), 8, 1);
  const std::string kernels =
      check(conv(node("join", Concat{1}, {first, shared}), 4), {3, 16, 5, 8});
  EXPECT_EQ(kernels.find("strided"), kernels.rfind("strided"));
  EXPECT_THAT(kernels, HasSubstr("strided"));
}

TEST_F(CpuGraphs, ACoarseMapIsMultipliedBeforeItIsEnlarged) {
  const ValueId fine = conv(doubled(x), 24, 1);
  const ValueId both = node("join", Concat{1}, {doubled(conv(x, 40, 1)), fine});
  EXPECT_EQ(check(silu(conv(both, 20, 1)), {2, 16, 3, 5}), "nearest gemm gemm gemm gemm ");
}

TEST_F(CpuGraphs, DeepLayersOfEveryWidth) {
  ValueId y = silu(conv(x, 96, 1));
  y = sum(silu(conv(y, 96, 5)), y);  // Several blocks, and a residual that is added last.
  y = silu(conv(silu(conv(y, 208, 3, 2)), 77, 1));
  const std::string kernels = check(y, {2, 16, 7, 17});
  EXPECT_EQ(kernels.find("paired") != std::string::npos, float_ways().back().pairs);
}

TEST_F(CpuGraphs, AStrideOfTwoOnALargeMapGoesThroughWinograd) {
  // The example's size chooses the kernel. The run leaves parts of tiles, and has an odd side.
  state_type(x, {2, 16, 64, 64});
  ValueId y = silu(conv(x, 32, 1));
  const ValueId halved = conv(channels(y, 16, 32), 80, 3, 2);
  y = sum(silu(halved), silu(conv(y, 80, 3, 2)));
  const std::string kernels = check(y, {2, 16, 21, 38});
  EXPECT_NE(kernels.find("_strided"), kernels.rfind("_strided"));
}

TEST_F(CpuGraphs, LargeWinogradFiltersAreTransformedInEachRun) {
  // The example's size chooses that. The last panel of filters is a narrow one.
  state_type(x, {1, 16, 96, 96});
  const ValueId y = conv(silu(conv(x, 128, 1)), 144, 3);
  EXPECT_NE(check(y, {2, 16, 7, 13}).find("winograd6x3"), std::string::npos);
}

TEST(PairedProducts, EachResultIsAsPreciseAsItsOwnRowAndColumnAllow) {
  if (!float_ways().back().pairs) GTEST_SKIP() << "paired products need AVX-512";
  constexpr int64_t kDepth = 208;
  constexpr int64_t kColumns = 75;
  Random random;
  const Tensor rows = random.uniform({25, kDepth}, -0.3F, 1);
  const Tensor weight = random.weight({kColumns, kDepth});
  const auto size_of_row = [](int64_t row) {
    return std::pow(10.0F, static_cast<float>(row) - 12);
  };
  const auto size_of_column = [](int64_t k) {
    return std::pow(10.0F, static_cast<float>(k % 13) - 6);
  };
  const std::vector<Tensor> plain = {rows, weight, Tensor::zeros({kColumns})};
  const Tensor expected = evaluate(*make_reference_backend(), Linear{}, plain)[0];
  for (int64_t i = 0; i < rows.type.elements(); ++i) rows.as<float>()[i] *= size_of_row(i / kDepth);
  for (int64_t i = 0; i < weight.type.elements(); ++i)
    weight.as<float>()[i] *= size_of_column(i / kDepth);

  const auto backend = make_cpu_backend(float_ways().back());
  const Tensor actual = evaluate(*backend, Linear{}, plain, 2)[0];
  for (int64_t i = 0; i < actual.type.elements(); ++i)
    actual.as<float>()[i] /= size_of_row(i / kColumns) * size_of_column(i % kColumns);
  EXPECT_TRUE(are_close(actual, expected));

  rows.as<float>()[kDepth + 7] = NAN;
  const Tensor spoilt = evaluate(*backend, Linear{}, plain)[0];
  EXPECT_EQ(std::ranges::count_if(spoilt.values<float>(), [](float x) { return std::isnan(x); }),
            kColumns);
}

TEST(PairedProducts, UnevenChannelsAndPickedInputsKeepTheirPrecision) {
  constexpr int64_t kDepth = 256;
  constexpr int64_t kColumns = 128;
  Random random;
  const Tensor rows = random.uniform({12, kDepth});
  const Tensor uneven = random.weight({kColumns, kDepth});
  for (int64_t i = 0; i < rows.type.elements(); i += 16) rows.as<float>()[i] *= 1e5F;
  for (int64_t i = 0; i < uneven.type.elements(); i += 16) uneven.as<float>()[i] /= 1e5F;
  const Tensor picking = Tensor::zeros({kDepth, kDepth});
  for (int64_t i = 0; i < kDepth; ++i) picking.as<float>()[i * kDepth + i] = 1;

  const auto backend = make_cpu_backend(float_ways().back());
  const std::vector<Tensor> inputs = {rows, uneven, Tensor::zeros({kColumns})};
  EXPECT_TRUE(are_close(evaluate(*backend, Linear{}, inputs)[0],
                        evaluate(*make_reference_backend(), Linear{}, inputs)[0]));
  EXPECT_TRUE(are_close(evaluate(*backend, Linear{}, {rows, picking, Tensor::zeros({kDepth})})[0],
                        rows, 0));
}

TEST_F(CpuGraphs, CellsThatAreNotLiveAreSkippedAndTheRestKeepTheirBits) {
  const ValueId marks = node("passing", Compare{Compare::Kind::kGreater},
                             {channels(x, 0, 1), input("threshold", f32({1}))});
  const ValueId logits = conv(silu(conv(silu(conv(silu(conv(x, 64, 1)), 64)), 64)), 32, 1);
  const ValueId sides = node("sides", ExpectedValues{}, {logits, values({8})});
  graph().nodes.back().live_cells = LiveCells{marks};
  const Graph built = std::move(*this).finish({sides});
  const Tensor image = random.uniform({2, 16, 19, 23});
  image.as<float>()[0] = image.as<float>()[19 * 23 - 1] = 1;  // Two corners.

  for (const CpuOptions& way : float_ways()) {
    const CompiledModel model(built, make_cpu_backend(way), 2);
    const Tensor all = run_on(model, {image, floats({1}, {-2})}, 2)[0];
    EXPECT_TRUE(are_close(all, interpret(built, {image, floats({1}, {-2})})[0], 5e-5F));
    for (const float threshold : {0.97F, 2.0F}) {
      const Tensor expected(all.type);
      for (int64_t i = 0; i < all.type.elements(); ++i) {
        constexpr int64_t kCells = int64_t{19} * 23;
        const bool live =
            image.as<float>()[i / (4 * kCells) * 16 * kCells + i % kCells] > threshold;
        expected.as<float>()[i] = live ? all.as<float>()[i] : 0;
      }
      Profiler profiler;
      EXPECT_TRUE(are_close(run_on(model, {image, floats({1}, {threshold})}, 3, &profiler)[0],
                            expected, 0));
      for (const OperatorProfile& step : profiler.operators())
        EXPECT_LE(step.multiply_adds_done, 0.5 * step.multiply_adds) << step.info.op;
    }
  }
}

}  // namespace
}  // namespace boxcar
