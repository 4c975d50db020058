#pragma once

#include "engine/models/graph_driver.h"

namespace boxcar {

/// For a builder's graph, which takes DetectorInputs and gives detections.
std::unique_ptr<const GraphDriver> make_built_driver();

}  // namespace boxcar
