// Convolutions, products, attention, pooling, resizing and GroupNorm.

#include <limits>
#include <numeric>

#include "tests/cases/cases.h"

namespace boxcar {
namespace {

constexpr float kSumTolerance = 2e-5F;

struct Convolution {
  Shape input;
  Shape weight;
  Window window;
};

void add_convolutions(Cases& cases, Random& random) {
  const std::vector<Convolution> all = {
      {{2, 3, 19, 23}, {16, 3, 7, 7}, {2, 3}},  // A stem.
      {{2, 24, 5, 7}, {72, 24, 1, 1}},          // One product.
      {{1, 37, 3, 3}, {15, 37, 1, 1}},          // Nothing is aligned.
      {{3, 96, 1, 1}, {24, 96, 1, 1}},          // Squeeze and excite.
      {{5, 12, 7, 7}, {33, 12, 7, 7}},          // It covers the map.
      {{1, 16, 4, 9}, {1, 16, 1, 1}},           // YOLO's mean over a distribution.
      {{2, 32, 9, 8}, {32, 32, 3, 3}, {1, 1}},
      {{1, 16, 1, 1}, {16, 16, 3, 3}, {1, 1}},  // The coarsest level of a small image.
      {{1, 13, 6, 5}, {7, 13, 3, 3}, {2, 1}},
      {{2, 20, 5, 4}, {24, 20, 1, 1}, {2}},
      {{1, 16, 8, 9}, {8, 16, 3, 3}, {1, 2, 2}},
      {{1, 24, 6, 7}, {40, 24, 1, 3}, {1, 1}},
      {{2, 32, 6, 7}, {32, 8, 3, 3}, {1, 1}},  // Groups.
      {{1, 9, 5, 5}, {15, 3, 3, 3}, {1, 1}},
      {{2, 24, 7, 9}, {24, 1, 5, 5}, {2, 2}},  // Depthwise.
      {{1, 5, 6, 3}, {5, 1, 3, 3}, {1, 2, 2}},
      {{1, 20, 3, 17}, {20, 1, 7, 7}, {1, 3}},
      {{1, 8, 5, 33}, {16, 8, 3, 3}, {1, 1}},    // Several tiles in a line.
      {{1, 48, 9, 31}, {80, 48, 3, 3}, {2, 1}},  // Wide enough for paired products.
  };
  for (const auto& [input, weight, window] : all) {
    Conv op{window, static_cast<int>(input[1] / weight[1])};
    std::vector inputs = {random.uniform(input), random.weight(weight),
                          random.uniform({weight[0]})};
    const auto add = [&](Activation activation) {
      op.activation = activation;
      cases.push_back({op, inputs, kSumTolerance});
    };
    add(Activation::kNone);
    add(Activation::kRelu);
    add(Activation::kHardSwish);
    const int64_t rows = window.places(input[2], weight[2]);
    const int64_t columns = window.places(input[3], weight[3]);
    inputs.push_back(random.uniform({input[0], weight[0], rows, columns}));
    add(Activation::kRelu);
    op.adds_last = true;
    add(Activation::kSilu);
    op.adds_last = false;
    inputs.back() = random.uniform({input[0], weight[0], (rows + 1) / 2, (columns + 1) / 2});
    op.resizes_residual = true;
    add(Activation::kNone);
  }
  for (const int channels : {24, 13}) {
    cases.push_back(
        {ExpandedDepthwise{Activation::kHardSwish, {{2, 1}, channels, Activation::kRelu}},
         {random.uniform({2, 8, 9, 7}), random.weight({channels, 8, 1, 1}),
          random.uniform({channels}), random.weight({channels, 1, 3, 3}),
          random.uniform({channels})},
         kSumTolerance});
  }
}

void add_products(Cases& cases, Random& random) {
  for (const Shape& size : {Shape{1, 1, 1}, {7, 33, 91}, {100, 64, 4}, {13, 256, 40}}) {
    std::vector inputs = {random.uniform({2, size[0], size[1]}), random.weight({size[2], size[1]}),
                          random.uniform({size[2]})};
    cases.push_back({Linear{Activation::kRelu}, inputs});
    cases.push_back({Linear{Activation::kSigmoid}, inputs});
    inputs.push_back(random.uniform({2, size[0], size[2]}));
    cases.push_back({Linear{}, inputs});
  }
  cases.push_back({Linear{},
                   {random.uniform({2, 3, 4, 16}), random.weight({8, 16}), random.uniform({8}),
                    random.uniform({2, 3, 4, 8})}});
  const std::vector<std::pair<Shape, Shape>> pairs = {
      {{7, 19}, {19, 70}},    {{2, 3, 55, 8}, {3, 8, 33}}, {{2, 4, 16, 8}, {2, 4, 8, 24}},
      {{5}, {2, 5, 3}},       {{2, 1, 4, 5}, {5}},         {{3, 0}, {0, 2}},
      {{1, 9, 6}, {4, 6, 1}}, {{3, 5, 7}, {7, 2}},         {{66000, 1, 3}, {66000, 3, 1}}};
  for (const auto& [a, b] : pairs)
    cases.push_back({MatMul{}, {random.uniform(a), random.uniform(b)}});
}

void add_attention(Cases& cases, Random& random) {
  // Queries, keys, heads, and each one's width.
  for (const Shape& size :
       {Shape{1, 1, 2, 4}, {17, 33, 8, 32}, {35, 131, 2, 20}, {70, 200, 1, 64}, {6, 64, 1, 70}}) {
    const Attention op{static_cast<int>(size[2])};
    const int64_t channels = size[2] * size[3];
    const Tensor keys = random.uniform({3, size[1], channels}, -2, 2);
    const Tensor values = random.uniform(keys.shape());
    const auto all = static_cast<int32_t>(size[1]);
    cases.push_back({op, {random.uniform({3, size[0], channels}, -2, 2), keys, values}});
    cases.push_back(
        {op,
         {random.uniform({1, size[0], channels}), keys, values, ints({3}, {all / 2 + 1, 0, all})}});
  }
  for (const int64_t length : {1, 19, 131}) {
    std::vector inputs = {random.uniform({2, 3, 13, 20}, -2, 2),
                          random.uniform({2, 3, 20, length}, -2, 2),
                          random.uniform({1, 3, length, 9})};
    cases.push_back({ScaledAttention{}, inputs});
    inputs.push_back(random.uniform({2, 1, 1, length}, -3, 0));
    cases.push_back({ScaledAttention{0.3F}, inputs});
    inputs.back() = random.whole({13, length}, 0, 1, DType::kBool);
    std::fill_n(inputs.back().as<uint8_t>(), length, 0);  // A query that sees no key at all.
    cases.push_back({ScaledAttention{}, inputs});
  }
  std::vector tokens = {random.uniform({2, 8, 3, 5}), Tensor::zeros({2, 3, 96, 160}),
                        ints({2, 2}, {96, 160, 40, 100})};
  cases.push_back({ImageTokens{}, tokens});
  tokens.insert(tokens.end(), {random.uniform({6, 4}), random.uniform({6, 4})});
  cases.push_back({ImageTokens{}, tokens, 0});
}

struct Deformable {
  int64_t queries;
  int64_t heads;
  int64_t width;
  std::vector<int> points;
  Shape sides;
};

std::vector<Tensor> deformable_inputs(const Deformable& size, Random& random) {
  int64_t cells = 0;
  for (size_t i = 0; i < size.sides.size(); i += 2) cells += size.sides[i] * size.sides[i + 1];
  Tensor levels = Tensor::list(size.sides);
  levels.type.shape = {std::ssize(size.points), 2};
  const int64_t points = std::accumulate(size.points.begin(), size.points.end(), 0);
  return {random.uniform({2, cells, size.heads * size.width}), levels,
          random.uniform({2, size.queries, size.heads, points, 2}, -0.3F, 1.3F),
          random.uniform({2, size.queries, size.heads, points})};
}

void add_deformable_attention(Cases& cases, Random& random) {
  const std::vector<Deformable> all = {
      {1, 1, 1, {1}, {1, 1}},
      {19, 8, 32, {3, 6, 3}, {8, 10, 4, 5, 2, 3}},  // D-FINE's.
      {37, 16, 16, {2}, {6, 6}},                    // RF-DETR's.
      {7, 3, 5, {1, 4}, {9, 1, 1, 7}},              // Nothing fills a vector.
      {5, 2, 72, {4, 4, 4, 5}, {13, 17, 7, 9, 4, 5, 2, 3}},
      {3, 2, 8, std::vector(9, 1), Shape(18, 2)},  // More levels than a GPU's kernel takes.
  };
  using Limits = std::numeric_limits<float>;
  // The edges of a level of 4 by 8, the centres of the cells beside them, and places far outside.
  const std::vector<float> odd = {0,
                                  1,
                                  0.5F,
                                  0.0625F,
                                  -0.0625F,
                                  0.125F,
                                  -0.125F,
                                  1.125F,
                                  3e9F,
                                  -3e9F,
                                  3e38F,
                                  Limits::quiet_NaN(),
                                  Limits::infinity(),
                                  -Limits::infinity()};
  for (const bool discrete : {false, true}) {
    for (const Deformable& size : all) {
      cases.push_back({.op = DeformableAttention{size.points, discrete},
                       .inputs = deformable_inputs(size, random),
                       .on_host = size.points.size() > 8});
    }
    const auto count = std::ssize(odd);
    const std::vector inputs = deformable_inputs({count, count, 8, {1}, {4, 8}}, random);
    for (int64_t i = 0; i < count * count; ++i) {
      inputs[DeformableAttention::kPlaces].as<float>()[2 * i] = odd[i % count];
      inputs[DeformableAttention::kPlaces].as<float>()[2 * i + 1] = odd[i / count];
    }
    cases.push_back({DeformableAttention{{1}, discrete}, inputs});
  }
}

void add_sampling(Cases& cases, Random& random) {
  const Tensor none = Tensor::list({});
  for (const int64_t channels : {3, 24}) {
    const Tensor x = random.uniform({2, channels, 9, 12}, -3, -1);
    cases.push_back({MaxPool{3, {2, 1}}, {x}, 0});
    cases.push_back({MaxPool{1, {2}}, {x}, 0});
    cases.push_back({Interpolate{.mode = Interpolate::Mode::kLinear},
                     {x, none, Tensor::list({2, channels, 14, 7})}});
    cases.push_back({GlobalAveragePool{}, {x}});
    cases.push_back({ResizeNearest{}, {x, Tensor::zeros({1, 1, 17, 23})}, 0});
    for (const Pool::Kind kind :
         {Pool::Kind::kMax, Pool::Kind::kMean, Pool::Kind::kMeanWithPadding}) {
      cases.push_back(
          {Pool{kind, {{{3, 2, 1, 1, 0}, {2, 3, 2, 1, 1}}}, Pool::Padding::kGiven, true}, {x}});
      cases.push_back({Pool{kind, {{{2, 2}, {5, 1}}}, Pool::Padding::kSameMoreBefore}, {x}});
    }
  }
  const Tensor x = random.uniform({2, 5, 9, 12});
  for (int turn = 0; turn < 18; ++turn) {
    const Interpolate op{.mode = static_cast<Interpolate::Mode>(turn % 3),
                         .coordinates = static_cast<Interpolate::Coordinates>(turn / 3),
                         .rounding = static_cast<Interpolate::Rounding>(turn / 3 % 4),
                         .exclude_outside = turn % 4 == 2,
                         .antialias = turn % 3 > 0 && turn % 2 == 0};
    cases.push_back({op, {x, none, Tensor::list({2, 5, 4, 29})}});
  }
  cases.push_back({Interpolate{}, {x, floats({4}, {1, 1, 2, 2}), none}, 0});
  for (int turn = 0; turn < 12; ++turn) {
    const GridSample op{turn % 2 == 0, static_cast<GridSample::Outside>(turn % 3), turn < 6};
    cases.push_back({op, {x, random.uniform({2, 10, 7, 2}, -1.6F, 1.6F)}});
  }
}

void add_normalizations(Cases& cases, Random& random) {
  // Groups that straddle vectors and packs, maps that end within a slab, and a single value.
  for (const auto& [shape, groups] : {std::pair(Shape{2, 64, 13, 11}, 8),
                                      {{3, 21, 5, 27}, 3},
                                      {{1, 24, 1, 3}, 8},
                                      {{2, 300, 9, 13}, 1},
                                      {{2, 5, 1, 1}, 5}}) {
    cases.push_back(
        {GroupNorm{groups},
         {random.uniform(shape, -1, 5), random.uniform({shape[1]}), random.uniform({shape[1]})}});
  }
  for (const int64_t bins : {1, 16, 21}) {
    cases.push_back(
        {ExpectedValues{},
         {random.uniform({2, 4 * bins, 3, 5}, -30, 30), random.uniform({bins}, 0, 16)}});
  }
  // The mean is so far from zero that a plain sum of squares would lose the variance.
  cases.push_back(
      {GroupNorm{2, 1e-3F},
       {random.uniform({1, 16, 20, 19}, 60, 64), random.uniform({16}), random.uniform({16})}});
}

}  // namespace

Cases layer_cases() {
  Cases cases;
  Random random;
  for (const auto add : {add_convolutions, add_products, add_attention, add_deformable_attention,
                         add_sampling, add_normalizations})
    add(cases, random);
  return cases;
}

}  // namespace boxcar
