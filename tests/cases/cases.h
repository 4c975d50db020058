#pragma once

#include <vector>

#include "engine/backends/backend.h"
#include "tests/support/random.h"

// The cases that every backend is held to. They need no test framework, so that `make gpu-check`
// runs them too.

namespace boxcar {

struct Case {
  Op op;
  std::vector<Tensor> inputs;
  float tolerance = 1e-5F;  ///< As difference() takes it.
  int64_t live_rows = -1;   ///< If not negative, the rest of each output may hold anything.
  bool on_host = false;     ///< A form that a device leaves to the host.

  /// The operator, and its inputs' shapes.
  std::string name() const;
  /// The first difference between the two, in words, or "".
  std::string compare(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) const;
};

using Cases = std::vector<Case>;

/// Those below, and the benchmark's kernels at a fraction of their size.
Cases all_cases();

Cases array_cases();
Cases box_cases();
Cases layer_cases();
Cases region_detail_cases();

}  // namespace boxcar
