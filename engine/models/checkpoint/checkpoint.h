#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/models/settings/settings.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

struct DetectorGraph;
struct Family;
struct OnnxModel;
struct Quantization;

/// What a model's files hold: all that a Detector is made from.
struct Checkpoint {
  /// That of the weights, or null.
  const Family* family() const;
  /// By `boxcar quantize`, or as an ONNX graph that rounds its activations.
  bool is_quantized() const;
  /// One that can be built while this one stays whole. The two share their tensors.
  Checkpoint copy() const;

  NamedTensors weights;  ///< The floating-point tensors, as contiguous float32.
  Settings settings;
  std::vector<std::string> warnings;    ///< For the user.
  std::shared_ptr<OnnxModel> onnx;      ///< The whole model, in place of weights.
  std::shared_ptr<OnnxModel> backbone;  ///< A part that the weights leave out.
  std::shared_ptr<const Quantization> quantization;
};

/// With `strict`, an assumed setting is an error.
DetectorGraph build_graph(Checkpoint checkpoint, bool strict);

}  // namespace boxcar
