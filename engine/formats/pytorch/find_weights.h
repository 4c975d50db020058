#pragma once

#include <string>
#include <vector>

#include "engine/formats/pytorch/modules.h"

namespace boxcar {

struct FoundWeights {
  std::vector<NamedObject> tensors;
  const Pickled* detector = nullptr;  ///< A whole pickled Faster R-CNN or DETR, if there is one.
  bool is_bare = false;               ///< The file is the state dict and nothing else.
  std::vector<std::string> warnings;
};

/// Finds the model among all that training saved with it. Where two could be meant and no usual
/// key tells them apart, fails and names them.
FoundWeights find_weights(const Pickled& root);

}  // namespace boxcar
