#include "engine/models/families/detectron2/settings.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/models/parts/anchors.h"
#include "engine/models/parts/rcnn_heads.h"

namespace boxcar::detectron2 {
namespace {

constexpr const char* kStoredAnchors = "proposal_generator.anchor_generator.cell_anchors.";

void read_channels(SettingsReader& settings, Weights& weights, const std::string& key,
                   const std::string& buffer, const std::vector<double>& stock) {
  if (weights.has(buffer) && !settings.has(key)) {
    const Tensor stored = weights.take(buffer, 3);
    const auto values = stored.values<const float>();
    settings.record(key, Datum::numbers({values.begin(), values.end()}), Source::kFound);
  }
  weights.discard(buffer);
  settings.fall_back(key, Datum::numbers(stock));
}

std::vector<std::string> names_of(const std::vector<Level>& levels) {
  std::vector<std::string> names;
  names.reserve(levels.size());
  for (const Level& level : levels) names.push_back(level.name);
  return names;
}

std::vector<FeatureMap> parse_levels(const Datum& value, const std::vector<Level>& levels) {
  const std::vector<std::string> names = names_of(levels);
  require(!value.as_list().empty() && value.as_list().size() <= levels.size(),
          "name one or more of the levels ", join(names));
  std::vector<FeatureMap> maps;
  for (const Datum& name : value.as_list()) maps.push_back(levels[parse_choice(name, names)].map);
  return maps;
}

/// DefaultAnchorGenerator's. Unlike torchvision's they go by size first, and are not rounded.
std::vector<Box> cell_anchors(const AnchorShapes& shapes, float centre) {
  std::vector<Box> anchors;
  for (const double size : shapes.sizes) {
    for (const double ratio : shapes.ratios) {
      const double width = std::sqrt(size * size / ratio);
      const auto x = static_cast<float>(width / 2);
      const auto y = static_cast<float>(ratio * width / 2);
      anchors.push_back({centre - x, centre - y, centre + x, centre + y});
    }
  }
  return anchors;
}

void check_stored_anchors(Weights& weights, size_t level, const AnchorShapes& shapes) {
  const std::string name = cat(kStoredAnchors, level);
  if (!weights.has(name)) return;
  const Tensor stored = weights.take(name, 2);
  const std::vector<Box> anchors = cell_anchors(shapes, 0);
  const auto alike = [](const Box& a, const Box& b) {
    return std::abs(a.width() - b.width()) < 0.01F && std::abs(a.height() - b.height()) < 0.01F;
  };
  require(stored.shape() == Shape{std::ssize(anchors), 4} &&
              std::equal(anchors.begin(), anchors.end(), stored.as<Box>(), alike),
          "the anchors in ", name, " are not the model zoo's; put the model's config.yaml beside ",
          "the weights, or set anchor_sizes and aspect_ratios");
}

/// detectron2 keeps what is longer than its minimum, where Proposals keeps what is no shorter.
float just_above(float side) {
  // Not a denormal, which some processors' modes take for 0.
  return std::max(std::nextafter(side, std::numeric_limits<float>::max()),
                  std::numeric_limits<float>::min());
}

}  // namespace

void read_input(SettingsReader& settings, Weights& weights, const Defaults& defaults,
                InputSpec& input) {
  input.framework = InputSpec::Framework::kDetectron2;
  input.do_resize = settings.flag("do_resize", true);
  input.size_divisible = settings.integer("size_divisible", defaults.size_divisible, 1, 1024);
  settings.fall_back("channel_order", Datum::string("bgr"));
  read_channels(settings, weights, "image_mean", "pixel_mean", {103.53, 116.28, 123.675});
  read_channels(settings, weights, "image_std", "pixel_std",
                defaults.resnext ? std::vector{57.375, 57.12, 58.395} : std::vector{1.0, 1.0, 1.0});
}

std::vector<FeatureMap> read_proposal_levels(SettingsReader& settings,
                                             const std::vector<Level>& levels) {
  return settings.read("rpn_in_features", Datum::strings(names_of(levels)),
                       [&](const Datum& value) { return parse_levels(value, levels); });
}

std::vector<FeatureMap> read_pooled_levels(SettingsReader& settings,
                                           const std::vector<Level>& levels,
                                           const std::string& prefix) {
  std::vector<std::string> stock = names_of(levels);
  std::erase(stock, "p6");
  return settings.read(prefix + "featmap_names", Datum::strings(stock), [&](const Datum& value) {
    std::vector<FeatureMap> maps = parse_levels(value, levels);
    for (size_t i = 1; i < maps.size(); ++i) {
      require(maps[i].stride == 2 * maps[i - 1].stride,
              "name levels that follow one another, finest first");
    }
    return maps;
  });
}

Proposals read_proposals(SettingsReader& settings, Weights& weights,
                         const std::vector<FeatureMap>& levels, int64_t anchors_per_cell) {
  Proposals op{
      .pre_nms_top_n = settings.integer("rpn_pre_nms_top_n_test", 1000, 1, kMostBoxes),
      .post_nms_top_n = settings.integer("rpn_post_nms_top_n_test", 1000, 1, kMostBoxes),
      .nms_threshold = settings.fraction("rpn_nms_thresh", 0.7),
      .score_threshold = -std::numeric_limits<float>::infinity(),
      .objectness = Activation::kNone,
      .smallest_side = just_above(settings.read(
          "rpn_min_box_size", Datum::number(0),
          [](const Datum& value) { return static_cast<float>(value.as_number(0, kLongestSide)); })),
      .coder = settings.read("rpn_bbox_reg_weights", Datum::numbers({1, 1, 1, 1}), parse_box_coder),
  };
  const float offset = settings.fraction("anchor_offset", 0);
  const std::vector<AnchorShapes> shapes =
      read_anchor_shapes(settings, one_size_a_level(), levels.size(), anchors_per_cell);
  const bool assumed = settings.is_assumed("anchor_sizes") || settings.is_assumed("aspect_ratios");
  for (size_t i = 0; i < levels.size(); ++i) {
    if (assumed) check_stored_anchors(weights, i, shapes[i]);
    op.strides.push_back(levels[i].stride);
    op.anchors.push_back(cell_anchors(shapes[i], offset * static_cast<float>(levels[i].stride)));
  }
  weights.discard(kStoredAnchors);
  return op;
}

RoiAlign read_pooler(SettingsReader& settings, const std::vector<FeatureMap>& levels, int size,
                     const std::string& prefix) {
  settings.fall_back(prefix + "sampling_ratio", Datum::number(0));
  RoiAlign op = read_roi_align(settings, levels, size, prefix);
  op.aligned = settings.choice(prefix + "pooler_type", {"ROIAlignV2", "ROIAlign"}) == 0;
  op.level_epsilon = 0;  // detectron2's is too small to change a float32.
  return op;
}

}  // namespace boxcar::detectron2
