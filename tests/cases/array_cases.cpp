// Arithmetic, movement, indexing and reductions.

#include "tests/cases/cases.h"

namespace boxcar {
namespace {

constexpr std::array kNumbers = {DType::kF32, DType::kF64, DType::kI32, DType::kI64, DType::kU8};

Tensor list(const Shape& values) { return Tensor::list(values); }

void add_arithmetic(Cases& cases, Random& random) {
  using enum Unary::Kind;
  for (const Unary::Kind kind : {kAbs, kCeil, kCos, kErf, kExp, kFloor, kLeakyRelu, kLog, kNeg,
                                 kReciprocal, kRound, kSign, kSin, kSoftplus, kSqrt, kTanh}) {
    cases.push_back({Unary{kind, 0.1F}, {random.uniform({2, 5, 3, 11}, -4, 4)}});
  }
  cases.push_back({Unary{kAbs}, {random.whole({300}, -9, 9)}});
  for (const Activation activation :
       {Activation::kRelu, Activation::kHardSigmoid, Activation::kHardSwish, Activation::kSigmoid,
        Activation::kSilu, Activation::kGelu}) {
    cases.push_back({Activate{activation}, {random.uniform({2, 8, 3, 7}, -8, 8)}});
    cases.push_back({Activate{activation}, {random.uniform({263}, -8, 8)}});
  }

  const std::vector<std::pair<Shape, Shape>> pairs = {{{2, 16, 3, 5}, {2, 16, 3, 5}},
                                                      {{2, 24, 5, 7}, {2, 24, 1, 1}},
                                                      {{3, 7, 21}, {3, 1, 21}},
                                                      {{4, 1}, {1, 6}},
                                                      {{2, 5, 3, 5}, {5}},
                                                      {{}, {}},
                                                      {{2, 1, 3, 1, 2, 3}, {2, 1, 4, 1, 3}}};
  for (const auto& [a, b] : pairs) {
    cases.push_back({Add{}, {random.uniform(a), random.uniform(b)}});
    cases.push_back({Mul{}, {random.uniform(b), random.uniform(a)}});
    cases.push_back(
        {Where{}, {random.whole(b, 0, 1, DType::kBool), random.uniform(a), random.uniform(b)}, 0});
  }
  for (const DType dtype : kNumbers) {
    const auto operands = [&](int least) {
      return std::vector{random.whole({2, 3, 4, 5}, dtype == DType::kU8 ? 0 : -9, 9, dtype),
                         random.whole({3, 1, 5}, least, 4, dtype)};
    };
    for (int kind = 0; kind <= static_cast<int>(Binary::Kind::kPRelu); ++kind) {
      cases.push_back({Binary{static_cast<Binary::Kind>(kind)}, operands(1)});
    }
    for (int kind = 0; kind <= static_cast<int>(Compare::Kind::kGreaterOrEqual); ++kind) {
      cases.push_back({Compare{static_cast<Compare::Kind>(kind)}, operands(0)});
    }
    cases.push_back({Cast{dtype}, {floats({7}, {-300.5F, -0.5F, 0, 1.5F, 256, NAN, INFINITY})}, 0});
    cases.push_back({Cast{DType::kBool}, {operands(0)[0]}});
    if (dtype == DType::kU8) continue;
    cases.push_back({Range{},
                     {random.whole({}, 1, 3, dtype), random.whole({}, 200, 250, dtype),
                      random.whole({}, 2, 3, dtype)}});
  }
  // Past what a double tells apart.
  cases.push_back({Binary{Binary::Kind::kSub}, {list({INT64_MAX, INT64_MIN}), list({1, 1})}});
}

void add_movement(Cases& cases, Random& random) {
  const Tensor none = list({});
  for (const Tensor& x : {random.uniform({2, 16, 5, 8}), random.uniform({3, 7, 6, 5}),
                          random.whole({2, 3, 5, 4}, -9, 9)}) {
    const auto add = [&](Op op, std::vector<Tensor> others = {}) {
      others.insert(others.begin(), x);
      cases.push_back({std::move(op), std::move(others), 0});
    };
    add(Transpose{{0, 2, 3, 1}});
    add(Transpose{{0, 3, 1, 2}});
    add(Transpose{});
    add(Reshape{}, {list({0, -1, 5})});
    add(Flatten{});
    add(Unsqueeze{}, {list({0, -1})});
    add(Squeeze{}, {none});
    add(Expand{}, {list({2, 1, 1, 1, 1})});
    add(Slice{}, {list({-2, 1}), list({0, 99}), list({1, 3}), list({-3, 2})});
    add(Tile{}, {list({1, 2, 3, 2})});
    for (const Pad::Mode mode :
         {Pad::Mode::kConstant, Pad::Mode::kReflect, Pad::Mode::kEdge, Pad::Mode::kWrap}) {
      add(Pad{mode}, {list({0, 1, 3, -2, 0, 0, 2, 1}), none, none});
    }
    add(Pad{}, {list({1, 2}), random.whole({}, 7, 7, x.type.dtype), list({-1})});
    for (int64_t axis = 0; axis < 4; ++axis) {
      add(Concat{axis}, {x, x});
      add(Split{axis, 2}, {none});
      add(Gather{axis}, {random.whole({2, 3}, -2, 1)});
      add(GatherElements{axis}, {random.whole({2, 3, 4, 2}, -2, 1, DType::kI32)});
      // Several updates go to each place.
      add(ScatterElements{axis},
          {random.whole({2, 3, 4, 4}, -2, 1), random.whole({2, 3, 4, 4}, 10, 99, x.type.dtype)});
    }
    add(GatherNd{}, {random.whole({5, 2}, -2, 1)});
    add(GatherNd{1}, {random.whole({x.dim(0), 4, 3}, -3, 2)});
    add(ScatterNd{},
        {random.whole({9, 3}, -2, 1), random.whole({9, x.dim(3)}, 10, 99, x.type.dtype)});
  }
}

void add_lines(Cases& cases, Random& random) {
  // On either side of a warp.
  for (const int64_t length : {1, 31, 32, 33, 91, 700}) {
    cases.push_back({Softmax{}, {random.uniform({9, length}, -8, 8)}, 1e-6F});
    cases.push_back({Softmax{}, {random.uniform({2, length}, -1000, -700)}, 1e-6F});
    cases.push_back({LayerNorm{},
                     {random.uniform({2, 1, 5, length}, 1, 5), random.uniform({length}),
                      random.uniform({length})}});
  }
  const Shape shape = {2, 40, 3, 35};
  const Tensor channel = random.uniform({40}, 0.5F, 2);
  cases.push_back(
      {BatchNorm{},
       {random.uniform(shape), channel, random.uniform({40}), random.uniform({40}), channel}});
  for (int64_t axis = 0; axis < 4; ++axis) {
    cases.push_back({Softmax{axis}, {random.uniform(shape, -8, 8)}, 1e-6F});
    Grid grid{.axis = axis};
    for (int64_t i = 0; i < (axis == 0 ? 1 : shape[axis]); ++i) {
      grid.scales.push_back(0.01F * static_cast<float>(random.between(1, 9)));
      grid.zeros.push_back(random.between(0, 255));
    }
    cases.push_back({Quantize{std::make_shared<const Grid>(grid)},
                     {random.uniform(shape, -8, 8)},
                     1e-6F,
                     -1,
                     /*on_host=*/true});
    cases.push_back({CumSum{axis % 2 == 0, axis > 1}, {random.uniform(shape), list({axis})}});
    cases.push_back({TopK{axis, axis % 2 == 0, axis > 1},
                     {random.whole(shape, -9, 9, DType::kF32), list({2})},
                     0});
  }
  for (int kind = 0; kind <= static_cast<int>(Reduce::Kind::kMax); ++kind) {
    const Reduce op{static_cast<Reduce::Kind>(kind), kind % 2 == 0};
    for (const Shape& axes : {Shape{1}, {0, 2}, {-1, 2}}) {
      cases.push_back({op, {random.uniform(shape, 0.9F, 1.1F), list(axes)}});
    }
    cases.push_back({op, {random.whole({5, 40}, -1, 2), list({})}});
    cases.push_back({op, {Tensor::zeros({3, 0}, DType::kI32), list({1})}});
  }
  // On either side of what a block sorts, and of a merge.
  for (const auto& [length, wanted] : {std::pair(2048, 2048), {2049, 300}, {9001, 4500}}) {
    const Tensor scores = random.whole({2, length}, -500, 500, DType::kF32);
    std::ranges::copy(std::array{NAN, INFINITY, -INFINITY, -0.0F}, scores.as<float>() + length - 2);
    cases.push_back({TopK{}, {scores, list({wanted})}, 0});
  }
}

void add_forms_for_the_host(Cases& cases, Random& random) {
  const auto add = [&](Op op, std::vector<Tensor> inputs) {
    cases.push_back({std::move(op), std::move(inputs), 1e-5F, -1, true});
  };
  const Tensor x = random.uniform({2, 3, 4, 5});
  add(NonZero{}, {random.whole({4, 9}, 0, 1, DType::kBool)});
  add(ShapeOf{1}, {x});
  add(TopK{}, {random.whole({3, 20}, 0, 9), list({4})});
  add(ScatterNd{Scatter::kAdd}, {x, random.whole({6, 3}, 0, 1), random.uniform({6, 5})});
  add(Transpose{}, {random.uniform({2, 3, 2, 1, 2, 3, 2})});
  add(Interpolate{}, {x, list({}), list({2, 6, 4, 5})});
}

}  // namespace

Cases array_cases() {
  Cases cases;
  Random random;
  for (const auto add : {add_arithmetic, add_movement, add_lines, add_forms_for_the_host})
    add(cases, random);
  return cases;
}

}  // namespace boxcar
