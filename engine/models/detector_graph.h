#pragma once

#include <string>

#include "engine/graph/graph.h"
#include "engine/models/graph_driver.h"
#include "engine/models/settings/common_settings.h"

namespace boxcar {

/// Values on the way to the detections, to compare with the framework's.
struct Stages {
  ValueIds features;  ///< The backbone's maps.
  ValueIds regions;   ///< The outputs of Proposals, if the model has that.
};

struct DetectorGraph {
  Graph graph;
  DetectorInfo info;
  std::unique_ptr<const GraphDriver> driver;
  Stages stages;
};

/// Recognises the architecture and builds it. With `strict`, an assumed setting is an error. A
/// `backbone` stands in for the one that the weights would have, and loses its graph.
///
/// Weights that it leaves over are an error, unless they come from a quantized folder. Earlier
/// releases kept such weights there, and the folder was calibrated and measured without them.
DetectorGraph build_detector_graph(NamedTensors tensors, Settings settings, bool strict,
                                   OnnxModel* backbone = nullptr, bool is_quantized = false);

}  // namespace boxcar
