#pragma once

#include "engine/backends/layouts.h"

namespace boxcar::cpu {

/// A kernel that needs its tensors in one layout. Any that is in the other goes through scratch.
Kernel in_layout(Layout layout, const Op& op, Kernel kernel);

}  // namespace boxcar::cpu
