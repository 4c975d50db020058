#include "tests/engine/backends/hot_kernels.h"

#include "tests/engine/backends/against_reference.h"

namespace boxcar {
namespace {

TEST_F(AgainstReference, EveryKernelThatIsBenchmarked) {
  for (const HotKernel& kernel : hot_kernels()) {
    SCOPED_TRACE(kernel.name);
    check(kernel.op, kernel.inputs(random, 16), 2e-5F);
  }
}

}  // namespace
}  // namespace boxcar
