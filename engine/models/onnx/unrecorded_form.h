#pragma once

#include "engine/models/onnx/exporters/export.h"

namespace boxcar {

/// The first quantized folders do not record their graph's `output_form`. This gives the one that
/// such a folder was calibrated and measured with, which followed from the outputs' shapes, or null
/// if there was none. It is for no other file.
const char* unrecorded_form(const Export& file);

}  // namespace boxcar
