#pragma once

#include <string>
#include <vector>

#include "engine/models/parts/layers.h"

namespace boxcar {

struct Level {
  std::string name;  ///< As in `featmap_names`: "0", "1", ..., then "pool", or "p6" and "p7".
  FeatureMap map;
};

inline ValueIds values_of(const std::vector<Level>& levels) {
  ValueIds maps;
  for (const Level& level : levels) maps.push_back(level.map.value);
  return maps;
}

/// torchvision's FeaturePyramidNetwork under `prefix`, with its extra blocks. Finest first.
std::vector<Level> build_fpn(Layers& nn, const std::string& prefix,
                             const std::vector<FeatureMap>& inputs);

}  // namespace boxcar
