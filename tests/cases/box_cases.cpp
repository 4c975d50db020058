// Proposals, pooling of regions, decoding and suppression.

#include "tests/cases/cases.h"

namespace boxcar {
namespace {

/// Multiples of an eighth, so that most are ties.
Tensor coarse(Tensor tensor) {
  for (float& value : tensor.values<float>()) value = std::round(value * 8) / 8;
  return tensor;
}

void add_proposals(Cases& cases, Random& random) {
  // Two images on three levels, of which the first takes a merge to rank.
  const auto heads = [&] {
    return std::vector{Tensor::zeros({2, 3, 160, 224}), ints({2, 2}, {160, 200, 131, 224}),
                       coarse(random.uniform({2, 15, 27, 28})), random.uniform({2, 15, 10, 14}),
                       random.uniform({2, 15, 3, 4})};
  };
  Proposals op{
      .anchors = std::vector(
          3, std::vector<Box>{{-23, -11, 23, 11}, {-16, -16, 16, 16}, {-11, -23, 11, 23}})};
  for (const auto& [before, after] : {std::pair(1, 3), {17, 51}, {100, 50}, {5000, 1500}}) {
    op.pre_nms_top_n = before;
    op.post_nms_top_n = after;
    cases.push_back({op, heads()});
  }

  op.pre_nms_top_n = op.post_nms_top_n = 200;
  cases.push_back({op, heads()});
  for (float& value : cases.back().inputs[3].values<float>()) {
    if (random.between(0, 9) == 0)
      value = std::array{NAN, INFINITY, -INFINITY}[random.between(0, 2)];
  }

  op.score_threshold = 0.05F;
  cases.push_back({op, heads()});
  for (const Tensor& level : std::span(cases.back().inputs).subspan(Proposals::kFirstLevel)) {
    std::fill_n(level.as<float>(), level.type.elements() / 2, -10.0F);  // The first image has none.
  }

  // As detectron2 has it.
  op.score_threshold = -INFINITY;
  op.objectness = Activation::kNone;
  op.strides = {8, 16, 64};
  cases.push_back({op, heads()});
}

void add_best_anchors(Cases& cases, Random& random) {
  const std::vector<Box> three = {{-23, -11, 23, 11}, {-16, -16, 16, 16}, {-11, -23, 11, 23}};
  // With one class, the first level takes a merge to rank. With 37, a warp shares an anchor.
  for (const auto& [classes, rows, per_level] :
       {std::tuple<int64_t, int64_t, int>(1, 27, 1), {5, 7, 600}, {37, 2, 70}}) {
    // The first image wants no class 0, and nothing passes in the last.
    std::vector inputs = {Tensor::zeros({3, 3, 100, 224}), ints({3, 2}, {100, 200, 71, 224, 9, 9}),
                          floats({3, 2}, {INFINITY, 0, 0.875F, 0.75F, 1, 1})};
    for (const Shape& level : {Shape{3, rows, 28}, {3, 3, 5}, {1, 1, 1}}) {
      const Tensor logits =
          coarse(random.uniform({3, level[0] * classes, level[1], level[2]}, -4, 4));
      for (float& value : logits.values<float>()) {
        if (random.between(0, 99) == 0)
          value = std::array{NAN, INFINITY, -INFINITY}[random.between(0, 2)];
      }
      inputs.push_back(logits);
      inputs.push_back(random.uniform({3, level[0] * 4, level[1], level[2]}, -6, 6));
    }
    cases.push_back({BestAnchors{{three, three, {three[1]}}, per_level, {{2, 2, 1, 1}}}, inputs});
  }
}

void add_regions(Cases& cases, Random& random) {
  const Tensor counts = ints({3}, {9, 0, 8});
  for (const int64_t channels : {3, 24}) {
    const std::vector inputs = {
        random.boxes({20, 4}, 128), counts, random.uniform({3, channels, 32, 28}),
        random.uniform({3, channels, 16, 14}), random.uniform({3, channels, 4, 4})};
    for (const bool aligned : {false, true}) {
      const RoiAlign pool{{0.25F, 0.125F, 0.03125F}, 3, aligned ? 0 : 2, aligned, 48};
      cases.push_back({pool, inputs, 1e-5F, 17});
      std::vector with_layer = inputs;
      with_layer.insert(with_layer.begin() + kWeight,
                        {random.weight({16, channels, 3, 3}), random.uniform({16})});
      cases.push_back({RoiLinear{pool, Activation::kRelu}, with_layer, 2e-5F, 17});
      cases.push_back({IndexedRoiAlign{{{0.5F}, 3, pool.sampling_ratio, aligned}},
                       {inputs[3], random.boxes({5, 4}, 30), Tensor::list({1, 2, 0, 1, 0})}});
    }
  }
  for (const int64_t classes : {1, 91}) {
    cases.push_back(
        {DecodeBoxes{{{10, 10, 5, 5}}},
         {random.boxes({20, 4}, 500), counts, random.uniform({20, 4 * classes}, -30, 30),
          ints({3, 2}, {400, 500, 1, 1, 333, 250})},
         1e-5F,
         17});
  }
}

void add_suppression(Cases& cases, Random& random) {
  const Tensor scores = coarse(random.uniform({700, 5}, 0, 1));
  const Tensor counts = ints({4}, {550, 0, 100, 30});
  const Tensor thresholds = floats({4, 3}, {0, INFINITY, 0, 0, 0, 0, 0.5F, 0.5F, 0.5F, 1, 1, 1});
  for (const auto& [capacity, overlap] :
       {std::pair(1, 0.5F), {33, 0.0F}, {700, 0.5F}, {130, 1.0F}}) {
    cases.push_back({BatchedNms{overlap, capacity},
                     {random.boxes({700, 5, 4}, 300), scores, counts, thresholds},
                     0});
  }
  cases.push_back({BatchedNms{0.5F, 700},
                   {random.boxes({700, 5, 4}, 300), scores, counts, thresholds,
                    floats({4}, {0.1F, 0.9F, -1, 0})},
                   0});
  // Classes share a box, some have no area, and others would overflow half precision.
  const Tensor shared = random.boxes({700, 1, 4}, 20000);
  for (int i = 0; i < 700; i += 7) shared.as<Box>()[i].x2 = shared.as<Box>()[i].x1;
  cases.push_back({BatchedNms{0.5F, 100, 0, true}, {shared, scores, counts, thresholds}, 0});

  const Tensor best_first = random.uniform({3, 150}, 0, 1);
  std::ranges::sort(best_first.values<float>(), std::greater());
  cases.push_back(
      {NmsAcrossClasses{0.3F},
       {random.boxes({3, 150, 4}, 100), best_first, random.whole({3, 150}, 1, 9, DType::kI32),
        ints({3}, {150, 0, 65}), random.whole({3, 150}, 0, 999, DType::kI32)},
       0});
  for (const bool centred : {false, true}) {
    cases.push_back({NonMaxSuppression{centred},
                     {random.boxes({2, 150, 4}, 50), coarse(random.uniform({2, 17, 150})),
                      Tensor::list({centred ? 5 : 200}), floats({}, {0.375F}),
                      centred ? floats({0}, {}) : floats({}, {0})},
                     0});
  }
}

void add_selection(Cases& cases, Random& random) {
  using Scoring = SelectBoxes::Scoring;
  int turn = 0;
  for (const Scoring scoring :
       {Scoring::kBestClass, Scoring::kEachClass, Scoring::kObjectness, Scoring::kLabelled}) {
    // The longest list takes a merge to rank.
    for (const int64_t count : {0, 7, 300, 2100}) {
      const bool labelled = scoring == Scoring::kLabelled;
      const SelectBoxes op{.scoring = scoring,
                           .classes = labelled ? 1 : 3,
                           .transposed = turn % 2 == 1,
                           .format = static_cast<BoxFormat>(turn / 2 % 4),
                           .fractions = turn % 3 == 0,
                           .nms_threshold = turn % 3 < 2 ? std::optional(0.5F) : std::nullopt,
                           .capacity = 100};
      turn += count == 2100 ? 2 : 1;
      const auto table = [&](int64_t columns) {
        return op.transposed ? Shape{3, columns, count} : Shape{3, count, columns};
      };
      std::vector inputs = {
          ints({3, 2}, {480, 640, 333, 250, 9, 9}), floats({3, 2}, {INFINITY, 0, 0.7F, 0.7F, 1, 1}),
          random.uniform(table(4), 0, 1), coarse(random.uniform(table(op.classes + 1), 0, 1))};
      if (count > 0) inputs[SelectBoxes::kBoxes].as<float>()[0] = INFINITY;
      if (scoring == Scoring::kObjectness) inputs.push_back(coarse(random.uniform(table(1), 0, 1)));
      if (labelled) inputs.push_back(random.uniform(table(1), -2, 5));
      cases.push_back({op, inputs, 0});
      if (!op.nms_threshold) continue;
      inputs.push_back(floats({3}, {0.9F, 0.05F, -1}));
      cases.push_back({op, inputs, 0});
    }
  }
}

void add_rotated_suppression(Cases& cases, Random& random) {
  // The images have all of their rows in use, some, and none. The boxes crowd, and one has no area.
  for (const int32_t rows : {1, 37, 300}) {
    const Tensor table = random.uniform({3, rows + 2, Gaussian::kBoxNumbers}, 0, 40);
    table.as<float>()[Gaussian::kBoxNumbers + 2] = 0;
    std::vector<int32_t> labels;
    std::vector<int32_t> sources;
    labels.reserve(int64_t{3} * rows);
    sources.reserve(int64_t{3} * rows);
    for (int32_t i = 0; i < 3 * rows; ++i) {
      labels.push_back(i % 3);
      sources.push_back((i * 7 + 1) % (rows + 2));
    }
    const std::vector inputs = {random.boxes({3, rows, 4}, 50),   random.uniform({3, rows}),
                                Tensor::ints({3, rows}, labels),  ints({3}, {rows, rows / 2, 0}),
                                Tensor::ints({3, rows}, sources), table};
    for (const RotatedNms op : {RotatedNms{0.7F, 300}, RotatedNms{0.5F, 40},
                                RotatedNms{0.3F, 300, false}, RotatedNms{1, 33}}) {
      cases.push_back({op, inputs, 0});
    }
    std::vector with_overlaps = inputs;
    with_overlaps.push_back(floats({3}, {-1, 0.2F, 0.9F}));
    cases.push_back({RotatedNms{0.7F, 300}, with_overlaps, 0});
  }
}

}  // namespace

Cases box_cases() {
  Cases cases;
  Random random;
  for (const auto add : {add_proposals, add_regions, add_suppression, add_selection,
                         add_rotated_suppression, add_best_anchors})
    add(cases, random);
  return cases;
}

}  // namespace boxcar
