#pragma once

#include <string>
#include <vector>

#include "engine/models/settings.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

/// What a model's files hold: all that a Detector is made from.
struct Checkpoint {
  NamedTensors weights;  ///< The floating-point tensors, as contiguous float32.
  Settings settings;
  std::vector<std::string> warnings;  ///< For the user.
};

}  // namespace boxcar
