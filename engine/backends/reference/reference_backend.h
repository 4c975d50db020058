#pragma once

#include <memory>

#include "engine/backends/backend.h"

namespace boxcar {

/// Every operator in plain loops on one thread: the oracle for the other backends.
std::shared_ptr<const Backend> make_reference_backend();

/// The plain kernel for an operator. It takes any layout, so that other backends on the host can
/// use it where speed does not matter.
Step reference_step(const Op& op);

}  // namespace boxcar
