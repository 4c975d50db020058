#include "engine/models/families/faster_rcnn/settings.h"

#include <algorithm>

namespace boxcar::faster_rcnn {

Proposals read_proposals(SettingsReader& settings, const FasterRcnnDefaults& defaults,
                         size_t levels, int64_t anchors_per_cell) {
  const Datum sizes = one_size_a_level();
  const Datum stock = defaults.all_sizes_on_each_level ? Datum::list({sizes, sizes, sizes}) : sizes;
  return {
      .anchors = read_torchvision_anchors(settings, stock, levels, anchors_per_cell),
      .pre_nms_top_n =
          settings.integer("rpn_pre_nms_top_n_test", defaults.proposals, 1, kMostBoxes),
      .post_nms_top_n =
          settings.integer("rpn_post_nms_top_n_test", defaults.proposals, 1, kMostBoxes),
      .nms_threshold = settings.fraction("rpn_nms_thresh", 0.7),
      .score_threshold = settings.fraction("rpn_score_thresh", defaults.rpn_score_thresh),
  };
}

std::vector<FeatureMap> read_pooled_levels(SettingsReader& settings,
                                           const std::vector<Level>& levels,
                                           const std::string& prefix) {
  // FasterRCNN's default, which names levels that a MobileNet lacks. torchvision passes over those.
  const std::vector<std::string> stock = {"0", "1", "2", "3"};
  std::vector<std::string> existing;
  existing.reserve(levels.size());
  for (const Level& level : levels) existing.push_back(level.name);

  return settings.read(prefix + "featmap_names", Datum::strings(stock), [&](const Datum& value) {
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

}  // namespace boxcar::faster_rcnn
