#include <gmock/gmock.h>

#include "engine/graph/builder.h"
#include "engine/graph/quantization.h"
#include "tests/engine/quantize/amx_model.h"
#include "tests/engine/quantize/narrow_backends.h"
#include "tests/support/errors.h"
#include "tests/support/interpret.h"
#include "tests/support/tensors.h"

namespace boxcar {
namespace {

using enum Activation;
using testing::ContainsRegex;

/// Where AVX-512 has VNNI, that runs without AMX, with a model of it, and with any real one.
std::vector<CpuOptions> ways_with_amx() {
  std::vector<CpuOptions> ways = int8_ways();
  CpuOptions best = ways.back();
  if (best.set != InstructionSet::kAvx512 || !best.vnni) return ways;
  if (std::exchange(best.amx, nullptr) != nullptr) ways.push_back(best);
  best.amx = &kModelledAmx<simd::Words::kBytes>;
  ways.push_back(best);
  return ways;
}

/// A graph with its roundings spelt out, which the reference computes in floats.
class Int8Kernels : public testing::Test {
 protected:
  /// It covers about -reach to reach, and for `channels` of 1 is one for all.
  Grid grid(int64_t channels, float reach, int64_t axis = 1) {
    Grid made{.axis = axis};
    for (int64_t c = 0; c < channels; ++c) {
      // Round ratios between scales would make exact ties, which either side may break.
      made.scales.push_back(reach * random.uniform({1}, 0.7F, 1.3F).as<float>()[0] / 128);
      made.zeros.push_back(random.between(90, 160));
    }
    return made;
  }
  ValueId given(const Tensor& tensor) {
    inputs.push_back(tensor);
    return graph.input("input", tensor.type);
  }
  ValueId round(ValueId x, const Grid& to) {
    return graph.node("round", Quantize{std::make_shared<const Grid>(to)}, {x});
  }
  /// An input that lies on the grid already, so that no side rounds it another way.
  ValueId coded(const Shape& shape, const Grid& on) {
    const Quantize op{std::make_shared<const Grid>(on)};
    return round(given(evaluate(*make_reference_backend(), op, {random.uniform(shape)})[0]), on);
  }
  ValueId layer(const Op& op, ValueId x, const Tensor& weight, const ValueIds& residual = {}) {
    ValueIds all = {x, graph.constant("weight", weight),
                    graph.constant("bias", random.uniform({weight.dim(0)}))};
    all.insert(all.end(), residual.begin(), residual.end());
    return graph.node("layer", op, all);
  }
  /// Codes are no output of a graph. This reads them as they are.
  ValueId shown(ValueId codes) {
    return graph.shape(codes).size() == 4
               ? graph.node("show", Activate{}, {graph.node("pool", MaxPool{1}, {codes})})
               : graph.node("show", Activate{}, {codes});
  }

  /// With `to`, the result is rounded, and float32's own error may tip a few codes over.
  void check(ValueId result, const std::optional<Grid>& to, const std::string& kernels) {
    const Graph built = std::exchange(graph, {}).finish({result});
    const Tensor expected = interpret(built, inputs)[0];
    for (const CpuOptions& way : ways_with_amx()) {
      SCOPED_TRACE(cat(to_string(way.set), way.amx ? " with AMX" : way.vnni ? " with VNNI" : ""));
      // AMX and Arm's dot products do every multiply, with no Winograd and no skipping of zeros.
      const bool direct = way.amx != nullptr || (way.vnni && way.set == InstructionSet::kBaseline);
      const CompiledModel model(built, make_cpu_backend(way), 2);
      Profiler profiler;
      const Tensor actual = run_on(model, inputs, 3, &profiler)[0];
      EXPECT_THAT(
          kernels_of(profiler),
          ContainsRegex(direct && kernels == "winograd" ? "gemm_windows_int8_(amx|dot)" : kernels));
      for (const OperatorProfile& step : profiler.operators()) {
        if (step.multiply_adds == 0 || direct) continue;
        most_done = std::max(most_done, step.multiply_adds_done / step.multiply_adds);
      }
      EXPECT_TRUE(are_close(run_on(model, inputs, 1)[0], actual, 0));
      to ? expect_same_codes(actual, expected, *to) : expect_close(actual, expected);
    }
    inputs.clear();
  }
  void check_rounded(ValueId result, const Grid& to, const std::string& kernels) {
    check(shown(round(result, to)), to, kernels);
  }

  static void expect_close(const Tensor& actual, const Tensor& expected) {
    EXPECT_TRUE(are_close(actual, expected, 3e-5F));
  }
  static void expect_same_codes(const Tensor& actual, const Tensor& expected, const Grid& on) {
    ASSERT_EQ(actual.type, expected.type);
    const int64_t stride = on.stride_in(expected.type);
    int64_t tipped = 0;
    for (int64_t i = 0; i < expected.type.elements(); ++i) {
      const float steps = std::abs(actual.as<float>()[i] - expected.as<float>()[i]) /
                          on.scale(i / stride % on.channels());
      ASSERT_LT(steps, 1.001F) << "at " << i;
      tipped += steps > 0.001F ? 1 : 0;
    }
    EXPECT_LE(tipped, 1 + expected.type.elements() / 500);
  }

  Random random;
  GraphBuilder graph;
  std::vector<Tensor> inputs;
  double most_done = 0;  ///< The largest share of its multiplies that a step has done.
};

TEST_F(Int8Kernels, ConvolutionsOfEveryForm) {
  const std::array activations = {kNone, kRelu, kHardSwish, kSilu, kHardSigmoid};
  for (int trial = 0; trial < 24; ++trial) {
    const int kernel = std::array{1, 1, 3, 5}[trial % 4];
    const int64_t channels = random.between(1, 40);
    const int64_t filters = random.between(2, 90);
    const Conv op{{random.between(1, 2), random.between(0, kernel / 2), kernel == 3 ? 2 : 1},
                  1,
                  activations[trial % activations.size()]};
    SCOPED_TRACE(cat("trial ", trial));
    const Grid in = grid(trial % 3 == 0 ? 1 : channels, 1);
    const ValueId x = coded({2, channels, 7, 8}, in);
    const Tensor weight = round_weights(random.weight({filters, channels, kernel, kernel}), in);
    const Shape shape = op.infer({f32(graph.shape(x)), weight.type, f32({filters})})[0].shape;
    ValueIds residual;
    if (trial % 3 == 1) residual = {coded(shape, grid(filters, 1))};
    if (trial % 6 == 2) residual = {given(random.uniform(shape))};
    const ValueId y = layer(op, x, weight, residual);
    trial < 18 ? check_rounded(y, grid(filters, 1.5F), "gemm_(windows_)?int8")
               : check(y, {}, "gemm_(windows_)?int8");
  }
}

TEST_F(Int8Kernels, ALinearThatIsDeepAndWide) {
  const Grid in = grid(2103, 1, -1);
  const ValueId x = coded({1, 7, 2103}, in);
  check(layer(Linear{kRelu}, x, round_weights(random.weight({530, 2103}), in)), {}, "gemm_int8");
}

TEST_F(Int8Kernels, DeepWindowsOnMoreRowsThanAPieceHas) {
  const Grid in = grid(148, 1);
  const ValueId x = coded({1, 148, 9, 29}, in);
  check(layer(Conv{{1, 1}}, x, round_weights(random.weight({19, 148, 3, 3}), in)), {},
        "gemm_windows_int8");
}

TEST_F(Int8Kernels, WinogradWithEdgesAndAResizedResidual) {
  for (const int pad : {0, 1}) {
    const Grid in = grid(32, 1);
    const ValueId x = coded({2, 32, 9, 14}, in);
    const ValueId above = coded({2, 80, 4, 6}, grid(80, 1));
    const ValueId y = layer(Conv{{1, pad}, 1, kRelu, true}, x,
                            round_weights(random.weight({80, 32, 3, 3}), in), {above});
    check_rounded(y, grid(80, 2), "winograd");
  }
}

// The largest codes with the largest weights, whose pairs overflow int16 in the usual way to do
// without VNNI, and whose transformed sums would overflow int32.
TEST_F(Int8Kernels, NoSumSaturates) {
  const Grid in{{1.0F / 255}, {0}};
  for (const int kernel : {1, 3}) {
    const Tensor checkered = Tensor::zeros({1, 256, 6, 6});
    for (int64_t i = 0; i < checkered.type.elements(); ++i) {
      checkered.as<float>()[i] = kernel == 1 || (i / 6 % 6 >= 3) == (i % 6 >= 3) ? 1 : 0;
    }
    const Tensor weight = random.uniform({16, 256, kernel, kernel}, 1, 1);
    check(layer(Conv{}, round(given(checkered), in), weight), {}, kernel == 1 ? "int8" : "");
  }
}

TEST_F(Int8Kernels, WeightsWithAZeroPointTakeInt16AndOthersStayFloats) {
  const Grid in = grid(1, 1);
  const Tensor wide = random.whole({20, 24}, -200, 55, DType::kF32);
  check(layer(Linear{}, coded({9, 24}, in), wide), {}, "gemm_int8");
  check(layer(Linear{}, coded({9, 24}, in), random.weight({20, 24})), {}, "gemm ");
}

TEST_F(Int8Kernels, DepthwiseAloneAndAfterAnExpansion) {
  for (const int stride : {1, 2}) {
    const Conv depthwise{{stride, 2}, 43, kHardSwish};
    const Tensor filters = random.weight({43, 1, 5, 5});
    check_rounded(layer(depthwise, coded({2, 43, 9, 21}, grid(43, 1)), filters), grid(43, 1),
                  "depthwise_int8");

    const Grid in = grid(10, 1);
    const ValueId wide = layer(Conv{{}, 1, kRelu}, coded({2, 10, 9, 21}, in),
                               round_weights(random.weight({43, 10, 1, 1}), in));
    check_rounded(layer(depthwise, wide, filters), grid(43, 1), "expanded_depthwise_int8");
  }
}

TEST_F(Int8Kernels, PoolsAndGates) {
  const Shape shape = {2, 37, 9, 10};
  const Grid in = grid(37, 1);
  check(
      graph.node("show", Activate{}, {graph.node("pool", MaxPool{3, {2, 1}}, {coded(shape, in)})}),
      {}, "rescale max_pool rescale");
  check(graph.node("mean", GlobalAveragePool{}, {coded(shape, in)}), {}, "rescale mean");

  const Grid all = grid(1, 1);
  check_rounded(
      graph.node("gate", Mul{}, {given(random.uniform({2, 37, 1, 1})), coded(shape, all)}),
      grid(37, 1), "gate");
  check_rounded(graph.node("sum", Add{}, {coded(shape, all), coded(shape, grid(1, 2))}), grid(1, 2),
                "rescale rescale rescale max_pool");
}

TEST_F(Int8Kernels, AProductOfTwoMaps) {
  const ValueId x = coded({2, 37, 9, 71}, grid(1, 1));
  check_rounded(graph.node("product", Mul{}, {x, coded(graph.shape(x), grid(1, 1))}), grid(1, 1),
                "product");
  check(graph.node("product", Mul{}, {given(random.uniform({3, 5})), coded({3, 5}, grid(1, 1))}),
        {}, "product");
}

TEST_F(Int8Kernels, MapsOfCodesAndFloatsAreJoinedOnAnotherGrid) {
  for (const int64_t channels : {1, 1 + 300 + 21 + 5}) {
    const auto pooled = [&](ValueId x) { return graph.node("pool", MaxPool{1}, {x}); };
    const ValueIds parts = {
        pooled(coded({2, 1, 9, 13}, grid(1, 1))), pooled(coded({2, 300, 9, 13}, grid(1, 2))),
        pooled(coded({2, 21, 9, 13}, grid(21, 1))), pooled(given(random.uniform({2, 5, 9, 13})))};
    check_rounded(graph.node("all", Concat{1}, parts), grid(channels, 1), "join max_pool");
  }
}

TEST_F(Int8Kernels, CodesAreMovedAsTheyAre) {
  const Grid all = grid(1, 1);
  const ValueIds halves = graph.nodes(
      "halves", Split{1, 2}, {coded({2, 6, 5, 4}, all), graph.constant("sizes", Tensor::list({}))});
  const ValueId swapped = graph.node("swap", Concat{1}, {halves[1], round(halves[0], all)});
  const ValueId turned = graph.node("turn", Transpose{{0, 2, 3, 1}}, {round(swapped, all)});
  check_rounded(turned, all, "rescale strided strided strided max_pool");
}

TEST_F(Int8Kernels, RoiAlignOnLevelsOfCodesAndFloats) {
  const Tensor boxes = random.boxes({12, 4}, 80);
  const ValueIds all = {given(boxes), given(ints({2}, {7, 5})), coded({2, 19, 20, 20}, grid(19, 1)),
                        given(random.uniform({2, 19, 10, 10}))};
  check_rounded(graph.node("pool", RoiAlign{{0.25F, 0.125F}, 3, 2, false, 48}, all), grid(19, 1),
                "roi_align max_pool");
}

TEST_F(Int8Kernels, RegionsThatCrowdAMapAreMultipliedFirst) {
  for (const int64_t filters : {83, 128}) {
    const Grid in = grid(256, 1);
    const Tensor weight = round_weights(random.weight({filters, 256, 3, 3}), in);
    const ValueIds all = {given(random.boxes({200, 4}, 80)),
                          graph.constant("weight", weight),
                          graph.constant("bias", random.uniform({filters})),
                          given(ints({2}, {100, 100})),
                          coded({2, 256, 5, 5}, in),
                          coded({2, 256, 3, 3}, in)};
    const ValueId y =
        graph.node("both", RoiLinear{{{0.0625F, 0.03125F}, 3, 2, false, 48}, kRelu}, all);
    filters == 83 ? check(y, {}, "roi_linear_int8")
                  : check_rounded(y, grid(filters, 1), "roi_linear_int8");
  }
  EXPECT_LT(most_done, 0.5);
}

TEST_F(Int8Kernels, AFewRegionsArePooledFirst) {
  const Grid in = grid(24, 1);
  const ValueIds all = {given(random.boxes({12, 4}, 80)), given(ints({2}, {7, 5})),
                        coded({2, 24, 20, 20}, in)};
  // With an odd number of samples, no mean is a tie.
  const ValueId pooled = round(graph.node("pool", RoiAlign{{0.25F}, 3, 3}, all), in);
  check_rounded(layer(Conv{}, pooled, round_weights(random.weight({83, 24, 3, 3}), in)),
                grid(83, 2), "roi_linear_int8");
}

TEST_F(Int8Kernels, ZerosAreSkipped) {
  const Grid in{{1.0F / 255}, {0}};
  for (const int kernel : {1, 3}) {
    const Tensor x = random.uniform({2, 256, 9, 8}, -12, 1);
    const ValueId y = layer(Conv{{2, kernel / 2}, 1, kRelu},
                            round(graph.node("relu", Activate{kRelu}, {given(x)}), in),
                            round_weights(random.weight({192, 256, kernel, kernel}), in),
                            {coded({2, 192, 5, 4}, grid(192, 1))});
    check_rounded(y, grid(192, 2), "gemm_windows_int8");
    EXPECT_LT(most_done, 0.4);
  }
}

TEST_F(Int8Kernels, AFirstLayersShortWindows) {
  for (const int kernel : {3, 7}) {
    const Grid in = grid(3, 1);
    const Tensor weight = round_weights(random.weight({16, 3, kernel, kernel}), in);
    check(layer(Conv{{2, kernel / 2}}, coded({2, 3, 15, 45}, in), weight), {}, "windows_int8");
  }
}

TEST_F(Int8Kernels, AnyOtherOperatorGetsFloats) {
  const ValueId x = coded({2, 6, 5, 4}, grid(1, 1));
  const ValueId grouped = layer(Conv{{1, 1}, 2}, x, random.weight({8, 3, 3, 3}));
  check(graph.node("turn", Transpose{{0, 2, 3, 1}}, {graph.node("both", Concat{1}, {x, grouped})}),
        {}, "");
}

TEST(Bf16, MultipliesWhatIsRoundedToItOrIsRefusedWithTheReason) {
  const CpuOptions options{.factors = Precision::kBF16};
  EXPECT_THAT(
      [] {
        make_cpu_backend({InstructionSet::kBaseline, Precision::kBF16, false});
      },
      FailsWith("AVX-512 BF16"));
  if (!has_bf16(options.set)) GTEST_SKIP() << "this processor has no bf16";
  Random random;
  const auto exact = [&](const Shape& shape) {
    return random.whole(shape, -200, 200, DType::kF32);
  };
  const auto check = [&](const Op& op, const std::vector<Tensor>& inputs, float tolerance) {
    return are_close(evaluate(*make_cpu_backend(options), op, inputs, 3)[0],
                     evaluate(*make_reference_backend(), op, inputs)[0], tolerance);
  };
  EXPECT_TRUE(check(Conv{{2, 1}, 1, Activation::kRelu},
                    {exact({2, 9, 8, 7}), exact({21, 9, 3, 3}), exact({21}), exact({2, 21, 4, 4})},
                    1e-6F));
  EXPECT_TRUE(check(Linear{}, {exact({8, 1101}), exact({70, 1101}), exact({70})}, 1e-6F));
  const std::vector any = {random.uniform({8, 99}), random.weight({70, 99}), random.uniform({70})};
  EXPECT_TRUE(check(Linear{}, any, 0x1p-8F));
  EXPECT_FALSE(check(Linear{}, any, 1e-5F));
}

}  // namespace
}  // namespace boxcar
