#pragma once

#include "engine/models/graph_driver.h"
#include "engine/runtime/executor.h"

namespace boxcar {

/// For a builder's graph, which takes DetectorInputs and gives detections.
std::unique_ptr<const GraphDriver> make_built_driver();

/// Writers for such a graph's inputs, which refer to both arguments.
std::vector<WriteInput> built_inputs(const DetectorBatch& batch, const Detector::FillImage& fill);

}  // namespace boxcar
