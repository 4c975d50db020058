#pragma once

#include <memory>

#include "engine/backends/backend.h"
#include "engine/backends/host/spread.h"

namespace boxcar {

/// Every operator in plain loops on one thread: the oracle for the other backends.
std::shared_ptr<const Backend> make_reference_backend();

/// The plain kernel for an operator, which other backends on the host can use too. Those of host/
/// share their loops out with `spread`.
Step reference_step(const Op& op, host::Spread spread = {});

/// A Compute, for inference.
void compute_on_host(const Op& op, std::vector<TensorView> inputs, std::vector<TensorView> outputs);

}  // namespace boxcar
