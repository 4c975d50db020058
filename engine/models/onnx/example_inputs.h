#pragma once

#include "engine/base/datum.h"
#include "engine/formats/onnx/onnx_model.h"

namespace boxcar {

/// Finds shapes for the free axes that the graph can take, makes them its example, and gives a
/// shape to each port that has none. `given`, which may be null, maps inputs' names to shapes.
Types choose_example(OnnxModel& model, const Datum* given);

enum class Spread {
  kNarrow,  ///< What few graphs refuse: small floats above 0, and otherwise 0 or 1.
  kWide,    ///< Each variant has a range of its own, and the first has negative floats.
};

/// `variant` is 0, 1 or 2.
std::vector<Tensor> made_up_tensors(const Types& types, Spread spread, int variant);

}  // namespace boxcar
