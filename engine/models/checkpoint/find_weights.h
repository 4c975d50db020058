#pragma once

#include <string>
#include <vector>

#include "engine/formats/pytorch/modules.h"

namespace boxcar {

struct FoundWeights {
  std::vector<NamedObject> tensors;
  const Pickled* detector = nullptr;  ///< A whole pickled model of some family, if there is one.
  bool is_bare = false;               ///< The file is the state dict and nothing else.
  bool is_under_key = false;          ///< The key that was asked for led to them.
  std::vector<std::string> warnings;
};

/// Finds the model among all that training saved with it. Where two could be meant and no usual
/// key tells them apart, fails and names them. If any lie under `key`, only those count.
/// Refuses a detector in a wrapper that may change its boxes unless
/// `key` leads inside that wrapper.
FoundWeights find_weights(const Pickled& root, const std::string& key);

}  // namespace boxcar
