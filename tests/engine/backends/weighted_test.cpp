#include "engine/graph/builder.h"
#include "tests/engine/backends/against_reference.h"

namespace boxcar {
namespace {

constexpr std::array kFused = {Activation::kNone, Activation::kRelu, Activation::kHardSwish,
                               Activation::kHardSigmoid};

struct ConvCase {
  Shape input;
  int64_t filters;
  int kernel;
  Window window;
  int groups = 1;
};

class Weighted : public AgainstReference {
 protected:
  /// Bare, and with a residual of its own size and of another, under each activation in turn.
  void check_conv(const ConvCase& test, const std::string& kernel, bool residuals = true) {
    std::vector<Tensor> inputs = {
        random.uniform(test.input),
        random.weight({test.filters, test.input[1] / test.groups, test.kernel, test.kernel}),
        random.uniform({test.filters})};
    Conv op{test.window, test.groups, next_activation()};
    const std::string chosen = kernel_of(op, inputs);
    EXPECT_TRUE(chosen.starts_with(kernel) && chosen.find(":ref") == std::string::npos) << chosen;
    Shape shape = check(op, inputs, kTolerance)[0].shape();
    if (!residuals) return;

    inputs.push_back(random.uniform(shape));
    op.activation = next_activation();
    op.resizes_residual = turn_ % 4 == 0 || turn_ % 3 == 0;
    if (op.resizes_residual) {
      inputs.back() = random.uniform({shape[0], shape[1], (shape[2] + 1) / 2, (shape[3] + 1) / 2});
    }
    check(op, inputs, kTolerance);
  }

  Activation next_activation() {
    ++turn_;
    return kFused[random.between(0, kFused.size() - 1)];
  }

 private:
  static constexpr float kTolerance = 2e-5F;

  static std::string kernel_of(const Conv& op, const std::vector<Tensor>& inputs) {
    GraphBuilder builder;
    const ValueId y =
        builder.node("conv", op,
                     {builder.input("x", inputs[0].type), builder.constant("w", inputs[1]),
                      builder.constant("b", inputs[2])});
    Graph graph = std::move(builder).finish({y});
    const Signature signature{{inputs[0].type, inputs[1].type, inputs[2].type},
                              {graph.values[y].type}};
    return make_cpu_backend({.pairs = false})->compile(graph, 1)[0](signature).kernel;
  }

  int turn_ = 0;
};

TEST_F(Weighted, LinearAtEveryWidthOfTheLastPanel) {
  for (int64_t columns = 1; columns <= 130; ++columns) {
    const int64_t rows = random.between(1, 14);
    const int64_t depth = random.between(1, 40);
    check(Linear{next_activation()},
          {random.uniform({rows, depth}), random.weight({columns, depth}),
           random.uniform({columns}), random.uniform({rows, columns})});
  }
}

TEST_F(Weighted, LinearAcrossBlocksOfRowsColumnsAndDepth) {
  for (const Shape& size :
       {Shape{7, 1031, 299}, Shape{253, 513, 21}, Shape{1, 2048, 256}, Shape{0, 8, 8}}) {
    check(Linear{Activation::kRelu},
          {random.uniform({2, size[0], size[1]}), random.weight({size[2], size[1]}),
           random.uniform({size[2]}), random.uniform({2, size[0], size[2]})});
  }
}

TEST_F(Weighted, PointwiseAndWholeMapConvolutionsAreOneProduct) {
  check_conv({{2, 24, 5, 7}, 72, 1}, "gemm:");
  check_conv({{1, 530, 3, 3}, 15, 1}, "gemm:");
  check_conv({{3, 960, 1, 1}, 240, 1}, "gemm:");
  check_conv({{5, 80, 7, 7}, 33, 7}, "gemm:");
}

TEST_F(Weighted, StridedDilatedAndStemConvolutionsGatherTheirWindows) {
  check_conv({{2, 3, 19, 23}, 64, 7, {2, 3}}, "gemm_windows:");
  check_conv({{1, 64, 9, 8}, 40, 3, {2, 1}}, "gemm_windows:");
  check_conv({{1, 256, 5, 6}, 17, 3, {2, 1}}, "gemm_windows:");
  check_conv({{1, 347, 4, 5}, 5, 3, {1, 1}}, "gemm_windows:");
  check_conv({{2, 48, 6, 7}, 16, 3, {1, 2, 2}}, "gemm_windows:");
  check_conv({{2, 600, 5, 4}, 20, 1, {2}}, "gemm_windows:");
  for (int trial = 0; trial < 40; ++trial) {
    const int kernel = random.between(2, 5);
    const Window window{random.between(1, 3), random.between(1, 4), random.between(1, 2)};
    const Shape input = {random.between(1, 2), random.between(1, 15), random.between(8, 12),
                         random.between(8, 12)};
    check_conv({input, random.between(1, 20), kernel, window}, "gemm_windows:");
  }
}

TEST_F(Weighted, WinogradAtEveryEdgeOfATile) {
  for (int64_t height = 1; height <= 9; height += 2) {
    for (int64_t width = 1; width <= 6; ++width) {
      check_conv({{2, 16, height, width}, 16 * random.between(1, 3), 3, {1, 1}}, "winograd");
    }
  }
  check_conv({{1, 32, 9, 10}, 16, 3, {1, 0}}, "winograd");
  check_conv({{1, 16, 3, 4}, 16, 3, {1, 2}}, "winograd");
}

TEST_F(Weighted, WinogradAcrossGroupsOfTilesAndChunksOfChannels) {
  check_conv({{1, 16, 37, 43}, 80, 3, {1, 1}}, "winograd");
  check_conv({{1, 144, 6, 7}, 272, 3, {1, 1}}, "winograd");
  check_conv({{27, 16, 7, 7}, 16, 3, {1, 1}}, "winograd");
}

TEST_F(Weighted, TheLargerWinogradTileAtEveryEdge) {
  for (int64_t extra = 0; extra < 6; ++extra) {
    check_conv({{1, 16, 64 + extra, 69 - extra}, 16, 3, {1, extra == 0 ? 0 : 1}}, "winograd6x3");
  }
}

TEST_F(Weighted, Depthwise) {
  for (const int channels : {2, 16, 24, 37, 72}) {
    for (const Window& window :
         {Window{1, 1}, Window{2, 1}, Window{1, 2}, Window{2, 2}, Window{1, 4, 2}}) {
      const Shape input = {2, channels, random.between(1, 7), random.between(1, 40)};
      check_conv({input, channels, window.pad == 1 ? 3 : 5, window, channels}, "depthwise", false);
    }
  }
  for (int64_t width = 8; width <= 40; ++width) {
    for (const int stride : {1, 2}) {
      check_conv({{1, 20, 3, width}, 20, 3, {stride, 1}, 20}, "depthwise", false);
      check_conv({{1, 20, 3, width}, 20, 5, {stride, 2}, 20}, "depthwise", false);
    }
  }
}

TEST_F(Weighted, AnExpansionJoinedToItsDepthwiseConvolution) {
  for (int trial = 0; trial < 40; ++trial) {
    const int channels = random.between(2, 80);
    const int64_t kernel = 2 * random.between(1, 3) + 1;
    const Window window{random.between(1, 3), random.between(3, 8), random.between(1, 2)};
    const Shape input = {random.between(1, 3), random.between(1, 40), random.between(7, 20),
                         random.between(7, 30)};
    check(ExpandedDepthwise{next_activation(), {window, channels, next_activation()}},
          {random.uniform(input), random.weight({channels, input[1], 1, 1}),
           random.uniform({channels}), random.weight({channels, 1, kernel, kernel}),
           random.uniform({channels})});
  }
}

TEST_F(Weighted, GroupedConvolutionsNeverGetOnednnsReferenceKernel) {
  const std::string kernel = supported_instruction_sets().size() > 1 ? "onednn:" : "grouped:";
  for (const int channels : {128, 256, 512, 1024}) {
    check_conv({{2, channels, 6, 7}, channels, 3, {channels == 256 ? 2 : 1, 1}, 32}, kernel);
  }
  check_conv({{1, 128, 7, 6}, 128, 3, {1, 2, 2}, 32}, kernel);
  check_conv({{1, 9, 5, 5}, 15, 3, {1, 1}, 3}, kernel);
}

TEST_F(Weighted, AnImagesResultIsTheSameToTheBitInAnyBatch) {
  for (const int kernel : {1, 3, 5}) {
    const Tensor batch = random.uniform({3, 32, 10, 11});
    Tensor first = batch;
    first.type.shape[0] = 1;
    const Tensor weight = random.weight({48, 32, kernel, kernel});
    const Tensor bias = random.uniform({48});
    const Conv op{{1, kernel / 2}};
    Tensor together = evaluate(*make_cpu_backend(), op, {batch, weight, bias}, 3)[0];
    together.type.shape[0] = 1;
    EXPECT_TRUE(
        are_close(together, evaluate(*make_cpu_backend(), op, {first, weight, bias})[0], 0));
  }
}

}  // namespace
}  // namespace boxcar
