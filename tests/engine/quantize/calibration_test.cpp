#include "engine/quantize/calibration.h"

#include <gmock/gmock.h>

#include "engine/backends/reference/reference_backend.h"
#include "engine/quantize/grids.h"
#include "tests/engine/quantize/narrow_backends.h"
#include "tests/support/errors.h"
#include "tests/support/graphs.h"

namespace boxcar {
namespace {

/// A stem, a pool, a residual block and a head, calibrated on one input.
class Calibrated : public testing::Test {
 protected:
  Calibrated() {
    SeededGraph seeded;
    const ValueId stem = seeded.relu(seeded.norm(seeded.conv(seeded.x, 24, 1)));
    const ValueId pooled = seeded.node("pool", MaxPool{3, {1, 1}}, {stem});
    const ValueId branch = seeded.conv(seeded.relu(seeded.conv(pooled, 8, 1)), 24);
    const ValueId head = seeded.conv(seeded.relu(seeded.sum(branch, pooled)), 5, 1);
    graph = std::move(seeded).finish({head});

    watched = compile({.inspect = [&](const Graph& shown) { calibration.emplace(shown); }}, {});
    expected = run_on(*watched, {input}, 2, &calibration->profiler())[0];
    calibration->settle();
    for (const Calibration::Layer& layer : calibration->layers()) all.insert(layer.key);
  }

  std::unique_ptr<CompiledModel> compile(Quantization table, const CpuOptions& options) const {
    Graph copy = graph;
    copy.quantization = std::make_shared<const Quantization>(std::move(table));
    return std::make_unique<CompiledModel>(std::move(copy), make_cpu_backend(options), 2);
  }

  /// Which steps write codes.
  std::string storage(const Calibration::Keys& keys) const {
    Profiler profiler;
    const auto model = compile(calibration->quantization(keys), {.factors = Precision::kInt8});
    EXPECT_TRUE(are_close(run_on(*model, {input}, 2, &profiler)[0], expected, 0.02F));
    std::string text;
    for (const OperatorProfile& step : profiler.operators()) {
      const OperatorInfo& info = step.info;
      text += cat(info.op, ':', info.output.substr(0, info.output.find('[')), ' ');
    }
    return text;
  }

  Random random;
  Tensor input = random.uniform({2, 16, 7, 9});
  Tensor expected;
  Graph graph;
  std::optional<Calibration> calibration;
  std::unique_ptr<CompiledModel> watched;
  Calibration::Keys all;
};

TEST_F(Calibrated, ActivationsStayCodesFromLayerToLayer) {
  EXPECT_EQ(
      storage(all),
      "Quantize:int8 Conv+Relu:int8 MaxPool:int8 Conv+Relu:int8 Conv+Add+Relu:int8 Conv:f32 ");
}

TEST_F(Calibrated, ALayerLeftInFloatReadsFloats) {
  all.erase(calibration->layers()[3].key);
  EXPECT_EQ(storage(all),
            "Quantize:int8 Conv+Relu:int8 MaxPool:int8 Conv+Relu:int8 Conv+Add+Relu:f32 Conv:f32 ");
}

TEST_F(Calibrated, AFloatBackendTakesTheRoundedWeightsAlone) {
  Profiler profiler;
  const Tensor actual =
      run_on(*compile(calibration->quantization(all), {}), {input}, 2, &profiler)[0];
  EXPECT_TRUE(are_close(actual, expected, 0.02F));
  EXPECT_FALSE(are_close(actual, expected, 1e-4F));
  EXPECT_EQ(profiler.operators().size(), 5);
}

TEST_F(Calibrated, CountsWhatLiesBeyondItsGrids) {
  run_on(*watched, {input}, 2, &calibration->profiler());
  EXPECT_EQ(calibration->clipping().clipped, 0);
  run_on(*watched, {random.uniform(input.shape(), -4, 4)}, 2, &calibration->profiler());
  EXPECT_GT(calibration->clipping().share(), 0.05);
}

TEST_F(Calibrated, ATableForAnotherModelIsRefused) {
  Quantization table = calibration->quantization(all);
  table.layers.begin()->second.bias_correction.pop_back();
  EXPECT_THAT([&] { compile(table, {}); }, FailsWith("does not fit its weights"));
  table.layers["other"] = {};
  EXPECT_THAT([&] { compile(table, {}); }, FailsWith("a layer 'other'"));
}

TEST(ChannelStatistics, AreOfTheLiveRowsInEitherLayout) {
  const Tensor plain = floats({2, 2, 1, 2}, {1, 3, -2, -4, 99, 99, 99, 99});
  const Tensor last({DType::kF32, plain.shape(), Layout::kChannelsLast});
  copy_elements(plain, last);
  for (const Tensor& tensor : {plain, last}) {
    ChannelStatistics seen;
    seen.add({tensor, 1, 1});
    EXPECT_EQ(seen.channels()[0].all.most, 3);
    EXPECT_EQ(seen.channels()[1].all.least, -4);
    EXPECT_EQ(seen.mean(1), -3);
    EXPECT_EQ(seen.variance(0), 1);
    EXPECT_TRUE(seen.is_sound());
    seen.add({floats({1, 2}, {0, INFINITY}), 1, 1});
    EXPECT_FALSE(seen.is_sound());
  }
}

TEST(Grids, LeaveRoomWhereThePhotosDisagree) {
  const auto last_number = [](float later) {
    ChannelStatistics seen;
    seen.add({floats({1, 3}, {9, 9, 0.01F}), -1, 1});
    seen.add({floats({1, 3}, {9, later, 0.01F}), -1, 1});
    return Grid::kLastCode * choose_grid(seen, {Random().weight({8, 3})}).scale(2);
  };
  EXPECT_LT(last_number(9), 1);
  EXPECT_GT(last_number(0), 5);
}

TEST(RoundWeights, CancelsTheErrorsOfAChannelsTapsAndThenChangesNothing) {
  const Grid grid{{0.5F, 1, 2}, {0, 0, 0}};
  const Tensor weight = Random().weight({4, 3, 7, 7});
  const Tensor rounded = round_weights(weight, grid);
  const std::vector<float> steps = weight_steps(weight, grid);
  for (int64_t window = 0; window < 12; ++window) {
    float lost = 0;
    for (int64_t i = 49 * window; i < 49 * (window + 1); ++i) {
      lost += weight.as<float>()[i] - rounded.as<float>()[i];
    }
    EXPECT_LT(std::abs(lost) * grid.scale(window % 3) / steps[window / 3], 0.501F);
  }
  EXPECT_TRUE(are_close(round_weights(rounded, grid), rounded, 1e-6F));
}

TEST(BiasCorrection, RestoresTheMeanOfEachResult) {
  Random random;
  const Tensor x = random.uniform({50, 64}, 3, 4);
  const Tensor weight = random.weight({6, 64});
  ChannelStatistics seen;
  seen.add({x, -1, 50});
  const Grid grid = choose_grid(seen, {weight});
  const auto means = [&](const Tensor& weights, const std::vector<float>& bias) {
    const auto reference = make_reference_backend();
    const Tensor y = evaluate(*reference, Linear{}, {x, weights, floats({6}, bias)})[0];
    return evaluate(*reference, Reduce{Reduce::Kind::kMean}, {y, Tensor::list({0})})[0];
  };
  const std::vector<float> none(6);
  const Tensor rounded = round_weights(weight, grid);
  EXPECT_FALSE(are_close(means(rounded, none), means(weight, none), 1e-4F));
  EXPECT_TRUE(are_close(means(rounded, bias_correction(weight, grid, seen)), means(weight, none)));
}

TEST(CalibratedStages, CodesAreJoinedAndCutWhereTheyLie) {
  SeededGraph seeded;
  const ValueId fine =
      seeded.partial_stage(seeded.silu(seeded.conv(seeded.doubled(seeded.x), 32, 1)), 32, 32);
  const ValueId coarse = seeded.partial_stage(seeded.silu(seeded.conv(fine, 32, 3, 2)), 16, 8);
  const ValueId both = seeded.node("join", Concat{1}, {seeded.doubled(coarse), fine});
  const ValueId head = seeded.conv(both, 16, 1);
  Graph graph = std::move(seeded).finish({head});
  const Tensor input = Random().uniform({2, 16, 7, 9});

  std::optional<Calibration> calibration;
  graph.quantization = std::make_shared<const Quantization>(
      Quantization{.inspect = [&](const Graph& shown) { calibration.emplace(shown); }});
  const CompiledModel watched(graph, make_cpu_backend(), 2);
  const Tensor expected = run_on(watched, {input}, 2, &calibration->profiler())[0];
  calibration->settle();
  Calibration::Keys all;
  for (const Calibration::Layer& layer : calibration->layers()) all.insert(layer.key);
  graph.quantization = std::make_shared<const Quantization>(calibration->quantization(all));

  for (const CpuOptions& way : int8_ways()) {
    Profiler profiler;
    const CompiledModel model(graph, make_cpu_backend(way), 2);
    EXPECT_TRUE(are_close(run_on(model, {input}, 3, &profiler)[0], expected, 0.02F));
    const std::string kernels = kernels_of(profiler);
    EXPECT_THAT(kernels, testing::Not(testing::HasSubstr("join"))) << to_string(way.set);
    EXPECT_EQ(kernels.find("rescale"), kernels.rfind("rescale")) << kernels;  // Of the input.
  }
}

}  // namespace
}  // namespace boxcar
