#pragma once

#include "engine/formats/input_file.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

/// The weights in a plain pickle of NumPy arrays by name, as model zoos have them: under
/// "model", or alone. Any other pickle is refused.
NamedTensors read_array_pickle(const InputFile& file);

}  // namespace boxcar
