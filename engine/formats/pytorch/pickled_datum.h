#pragma once

#include "engine/base/datum.h"
#include "engine/formats/pytorch/torch_file.h"

namespace boxcar {

/// The value of an attribute: Python's own types, NumPy's scalars and arrays, and floating-point
/// tensors, which are read from `file`. Any other object becomes the mapping of its attributes
/// and of "__class__" to its class's name.
Datum to_datum(const Pickled& object, TorchFile& file);

}  // namespace boxcar
