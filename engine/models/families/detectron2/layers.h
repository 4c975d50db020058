#pragma once

#include <string>
#include <vector>

#include "engine/models/parts/layers.h"

namespace boxcar::detectron2 {

/// The modules `stem`N that there are, counting from `first`.
inline std::vector<std::string> numbered(const Weights& weights, const std::string& stem,
                                         int first) {
  std::vector<std::string> names;
  for (int i = first; weights.has_prefix(cat(stem, i, '.')); ++i) names.push_back(cat(stem, i));
  return names;
}

/// detectron2's Conv2d, which holds its own norm if it has one.
inline ValueId conv2d(Layers& nn, const std::string& name, ValueId x) {
  const bool normed = nn.weights.has_prefix(name + ".norm.");
  x = nn.conv(name, x, {.before_norm = normed});
  return normed ? nn.batch_norm(name + ".norm", x) : x;
}

/// Whether a weight is that of a group norm or a layer norm.
inline bool lacks_statistics(const Weights& weights, const std::string& name) {
  return name.ends_with(".norm.weight") &&
         !weights.has_prefix(replaced(name, ".norm.weight", ".norm.running_"));
}

}  // namespace boxcar::detectron2
