#pragma once

#include "engine/formats/input_file.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

NamedTensors read_safetensors(const InputFile& file);

}  // namespace boxcar
