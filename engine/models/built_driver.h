#pragma once

#include "engine/models/graph_driver.h"
#include "engine/runtime/executor.h"

namespace boxcar {

/// For a builder's graph, which takes DetectorInputs and then `overlaps`, and gives detections.
/// With `four_channels` it has one more input, the fourth channel as a grey image.
std::unique_ptr<const GraphDriver> make_built_driver(int64_t classes, bool four_channels = false);

/// Writers for such a graph's inputs, which refer to both arguments.
std::vector<WriteInput> built_inputs(const DetectorBatch& batch, const Detector::FillImage& fill,
                                     bool four_channels = false);

// What every graph's selecting operators take.
WriteInput write_sizes(std::span<const DetectorBatch::Image> images);
WriteInput write_thresholds(std::span<const DetectorBatch::Image> images);
WriteInput write_overlaps(std::span<const DetectorBatch::Image> images);

}  // namespace boxcar
