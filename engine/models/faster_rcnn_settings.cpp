#include "engine/models/faster_rcnn_settings.h"

#include <algorithm>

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

std::vector<AnchorShapes> read_anchor_shapes(SettingsReader& settings, bool all_sizes_on_each_level,
                                             size_t levels, int64_t per_cell) {
  const Datum stock = Datum::numbers({32, 64, 128, 256, 512});
  const bool sizes_are_stock = all_sizes_on_each_level ? levels == 3 : levels == 5;
  require(sizes_are_stock || settings.has("anchor_sizes"), "the pyramid has ", levels,
          " levels, unlike a stock model's; set anchor_sizes, with a list for each level");
  const PerLevel sizes = settings.read(
      "anchor_sizes", all_sizes_on_each_level ? Datum::list(std::vector(levels, stock)) : stock,
      [&](const Datum& value) { return parse_levels(value, levels); });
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

ResNetOptions read_resnet_options(SettingsReader& settings) {
  ResNetOptions options;
  const Datum none = Datum::list(std::vector(3, Datum::boolean(false)));
  settings.read("replace_stride_with_dilation", none, [&](const Datum& value) {
    require(value.as_list().size() == 3, "expected three of true or false");
    for (size_t i = 0; i < 3; ++i) options.dilated[i] = value.as_list()[i].as_bool();
  });
  return options;
}

std::vector<FeatureMap> read_pyramid_inputs(SettingsReader& settings, const Layers& nn,
                                            const Backbone& backbone, int first_number) {
  const std::string blocks = "backbone.fpn.inner_blocks";
  const std::vector<FeatureMap>& stages = backbone.stages;
  std::vector<double> found;
  for (int i = 0; i < std::max(nn.weights.count(blocks), 1); ++i) {
    const std::string name = cat(blocks, '.', i, ".0.weight");
    const int64_t channels = nn.weights.shape(name, 4)[1];
    const auto stage = std::find_if(stages.begin(), stages.end(), [&](const FeatureMap& map) {
      return nn.graph.shape(map.value)[1] == channels;
    });
    require(stage != stages.end(), name, " takes ", channels, " channels, which no stage of the ",
            backbone.name, " has; some of the backbone's weights may be missing");
    found.push_back(static_cast<double>(stage - stages.begin() + first_number));
  }
  settings.record("returned_layers", Datum::numbers(found), Source::kFound);

  return settings.read("returned_layers", Datum::numbers(found), [&](const Datum& value) {
    std::vector<FeatureMap> inputs;
    for (const Datum& number : value.as_list()) {
      const int64_t last = first_number + std::ssize(stages) - 1;
      inputs.push_back(stages[number.as_int(first_number, last) - first_number]);
    }
    require(inputs.size() == found.size(), "the pyramid's weights take ", found.size(),
            " layers, not ", inputs.size());
    return inputs;
  });
}

Proposals read_proposals(SettingsReader& settings, const FasterRcnnDefaults& defaults,
                         size_t levels, int64_t anchors_per_cell) {
  std::vector<std::vector<Box>> anchors;
  for (const AnchorShapes& shapes :
       read_anchor_shapes(settings, defaults.all_sizes_on_each_level, levels, anchors_per_cell)) {
    anchors.push_back(torchvision_anchors(shapes.sizes, shapes.ratios));
  }
  return {
      .anchors = anchors,
      .pre_nms_top_n =
          settings.integer("rpn_pre_nms_top_n_test", defaults.proposals, 1, kMostBoxes),
      .post_nms_top_n =
          settings.integer("rpn_post_nms_top_n_test", defaults.proposals, 1, kMostBoxes),
      .nms_threshold = settings.fraction("rpn_nms_thresh", 0.7),
      .score_threshold = settings.fraction("rpn_score_thresh", defaults.rpn_score_thresh),
  };
}

std::vector<FeatureMap> read_pooled_levels(SettingsReader& settings,
                                           const std::vector<Level>& levels) {
  // FasterRCNN's default, which names levels that a MobileNet lacks. torchvision passes over those.
  const std::vector<std::string> stock = {"0", "1", "2", "3"};
  std::vector<std::string> existing;
  existing.reserve(levels.size());
  for (const Level& level : levels) existing.push_back(level.name);

  return settings.read("featmap_names", Datum::strings(stock), [&](const Datum& value) {
    std::vector<bool> picked(levels.size());
    for (const Datum& name : value.as_list()) {
      const auto level = std::find(existing.begin(), existing.end(), name.as_string());
      if (level != existing.end()) {
        picked[level - existing.begin()] = true;
      } else {
        const std::string& text = name.as_string();
        require(text.size() == 1 && text[0] >= '0' && text[0] <= '9', "the pyramid has no level ",
                quote(text), "; its levels are ", join(existing));
      }
    }
    std::vector<FeatureMap> maps;
    for (size_t i = 0; i < levels.size(); ++i) {
      if (picked[i]) maps.push_back(levels[i].map);
    }
    require(!maps.empty(), "name at least one of the levels ", join(existing));
    return maps;
  });
}

RoiAlign read_roi_align(SettingsReader& settings, const std::vector<FeatureMap>& levels, int size) {
  RoiAlign op{
      .size = size,
      .sampling_ratio = std::max(0, settings.integer("sampling_ratio", 2, -1, 32)),
      .canonical_scale =
          static_cast<float>(settings.integer("canonical_scale", 224, 1, kLongestSide)),
      .canonical_level = settings.integer("canonical_level", 4, 0, 16),
  };
  for (const FeatureMap& level : levels) op.scales.push_back(1 / static_cast<float>(level.stride));
  return op;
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
