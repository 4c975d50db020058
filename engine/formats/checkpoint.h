#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/models/settings.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

struct DetectorGraph;
struct OnnxModel;

/// What a model's files hold: all that a Detector is made from.
struct Checkpoint {
  NamedTensors weights;  ///< The floating-point tensors, as contiguous float32.
  Settings settings;
  std::vector<std::string> warnings;    ///< For the user.
  std::shared_ptr<OnnxModel> onnx;      ///< The whole model, in place of weights.
  std::shared_ptr<OnnxModel> backbone;  ///< A part that the weights leave out.
};

/// With `strict`, an assumed setting is an error.
DetectorGraph build_graph(Checkpoint checkpoint, bool strict);

}  // namespace boxcar
