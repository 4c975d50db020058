#include "engine/models/parts/anchors.h"

#include <cmath>

namespace boxcar {
namespace {

using PerLevel = std::vector<std::vector<float>>;

PerLevel parse_levels(const Datum& value, size_t levels) {
  PerLevel lists;
  for (const Datum& level : value.as_list()) lists.push_back(parse_positives(level));
  require(lists.size() == levels, "the pyramid has ", levels, " levels, but this has entries for ",
          lists.size(), "; give a list for each level");
  return lists;
}

}  // namespace

std::vector<Box> torchvision_anchors(const std::vector<float>& sizes,
                                     const std::vector<float>& ratios) {
  std::vector<Box> anchors;
  for (const float ratio : ratios) {
    for (const float size : sizes) {
      const float x = std::nearbyint(1 / std::sqrt(ratio) * size / 2);
      const float y = std::nearbyint(std::sqrt(ratio) * size / 2);
      anchors.push_back({-x, -y, x, y});
    }
  }
  return anchors;
}

Datum one_size_a_level() { return Datum::numbers({32, 64, 128, 256, 512}); }

std::vector<AnchorShapes> read_anchor_shapes(SettingsReader& settings, const Datum& stock_sizes,
                                             size_t levels, int64_t per_cell) {
  require(levels == stock_sizes.as_list().size() || settings.has("anchor_sizes"),
          "the pyramid has ", levels,
          " levels, unlike a stock model's; set anchor_sizes, with a list for each level");
  const PerLevel sizes = settings.read(
      "anchor_sizes", stock_sizes, [&](const Datum& value) { return parse_levels(value, levels); });
  const PerLevel ratios =
      settings.read("aspect_ratios", Datum::numbers({0.5, 1, 2}), [&](const Datum& value) {
        const bool shared =
            !value.is_list() || value.as_list().empty() || !value.as_list()[0].is_list();
        return shared ? PerLevel(levels, parse_positives(value)) : parse_levels(value, levels);
      });

  std::vector<AnchorShapes> shapes;
  for (size_t level = 0; level < levels; ++level) {
    require(std::ssize(sizes[level]) * std::ssize(ratios[level]) == per_cell, "the weights have ",
            per_cell, " anchors at each location, which is not ", sizes[level].size(),
            " anchor_sizes times ", ratios[level].size(),
            " aspect_ratios; set anchor_sizes and aspect_ratios to those of the model's "
            "AnchorGenerator, in model.yaml or with --set");
    shapes.push_back({sizes[level], ratios[level]});
  }
  return shapes;
}

std::vector<std::vector<Box>> read_torchvision_anchors(SettingsReader& settings,
                                                       const Datum& stock_sizes, size_t levels,
                                                       int64_t per_cell) {
  std::vector<std::vector<Box>> anchors;
  anchors.reserve(levels);
  for (const AnchorShapes& shapes : read_anchor_shapes(settings, stock_sizes, levels, per_cell))
    anchors.push_back(torchvision_anchors(shapes.sizes, shapes.ratios));
  return anchors;
}

BoxCoder parse_box_coder(const Datum& value) {
  const std::vector<float> weights = parse_positives(value);
  require(weights.size() == 4, "expected four numbers");
  return {{weights[0], weights[1], weights[2], weights[3]}};
}

BoxCoder read_box_coder(SettingsReader& settings) {
  return settings.read("bbox_reg_weights", Datum::numbers({10, 10, 5, 5}), parse_box_coder);
}

}  // namespace boxcar
