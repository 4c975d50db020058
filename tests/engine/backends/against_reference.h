#pragma once

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/base/text.h"
#include "tests/cases/cases.h"
#include "tests/cuda/emulation/emulated_gpu.h"
#include "tests/support/tensors.h"

namespace boxcar {

/// Checks an operator at each vector width that this machine has, on one thread and on three, and
/// on the emulated GPU.
class AgainstReference : public testing::Test {
 protected:
  /// Returns the reference's results. `live_rows` limits the comparison to the first rows.
  static std::vector<Tensor> check(const Op& op, const std::vector<Tensor>& inputs,
                                   float tolerance = 1e-5F, int64_t live_rows = -1) {
    const Case test{op, inputs, tolerance, live_rows};
    std::vector<Tensor> expected = check_on_cpu(test);
    EXPECT_EQ(test.compare(evaluate(*emulated_gpu()->backend, op, inputs), expected), "")
        << test.name() << " on the GPU";
    return expected;
  }

  static std::vector<Tensor> check_on_cpu(const Case& test) {
    std::vector<Tensor> expected = evaluate(*make_reference_backend(), test.op, test.inputs);
    for (const InstructionSet set : supported_instruction_sets()) {
      for (const int threads : {1, 3}) {
        EXPECT_EQ(
            test.compare(evaluate(*make_cpu_backend(set), test.op, test.inputs, threads), expected),
            "")
            << test.name() << " on " << to_string(set) << " and " << threads << " threads";
      }
    }
    return expected;
  }

  Random random;
};

}  // namespace boxcar
