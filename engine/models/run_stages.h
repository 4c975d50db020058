#pragma once

#include "engine/models/detector_graph.h"

namespace boxcar {

/// Runs a builder's graph on one image of `size`, and gives "input" [3, H, W], "features.0" and on
/// [C, h, w], and "proposals" [R, 4] if it has any such stage.
NamedTensors run_stages(DetectorGraph built, std::shared_ptr<const Backend> backend, int threads,
                        Size size, Size padded, const Detector::FillImage& fill);

}  // namespace boxcar
