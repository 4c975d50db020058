#pragma once

#include "engine/models/onnx/exporters/export.h"

namespace boxcar {

/// For a file with no evidence: says what it looks like, with a model.yaml for each candidate. The
/// code is kInvalidArgument if it looks like no model of images, and otherwise kUnsupported.
[[noreturn]] void refuse_to_guess(const Export& file);

}  // namespace boxcar
