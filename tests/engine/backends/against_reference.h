#pragma once

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/base/text.h"
#include "tests/support/tensors.h"

namespace boxcar {

/// Checks an operator at each vector width that this machine has, on one thread and on three.
class AgainstReference : public testing::Test {
 protected:
  /// Returns the reference's results. `live_rows` limits the comparison to the first rows.
  std::vector<Tensor> check(const Op& op, const std::vector<Tensor>& inputs,
                            float tolerance = 1e-5F, int64_t live_rows = -1) {
    std::string shapes;
    for (const Tensor& input : inputs) shapes += " " + to_string(input.shape());
    std::vector<Tensor> expected = evaluate(*make_reference_backend(), op, inputs);
    for (const InstructionSet set : supported_instruction_sets()) {
      SCOPED_TRACE(cat(name_of(op), shapes, " on ", to_string(set)));
      const std::vector<Tensor> alone = evaluate(*make_cpu_backend(set), op, inputs, 1);
      const std::vector<Tensor> shared = evaluate(*make_cpu_backend(set), op, inputs, 3);
      for (size_t i = 0; i < expected.size(); ++i) {
        const Tensor wanted = first_rows(expected[i], live_rows);
        EXPECT_TRUE(are_close(first_rows(alone[i], live_rows), wanted, tolerance))
            << "output " << i;
        EXPECT_TRUE(are_close(first_rows(shared[i], live_rows), wanted, tolerance))
            << "output " << i;
      }
    }
    return expected;
  }

  Random random;

 private:
  static Tensor first_rows(Tensor tensor, int64_t rows) {
    if (rows >= 0) tensor.type.shape[0] = rows;
    return tensor;
  }
};

}  // namespace boxcar
