#include <limits>

#include "engine/backends/host/kernels.h"

namespace boxcar::host {

void add_mask(const Operands& io, int64_t matrix, int64_t query, float scale, float* scores) {
  if (io.inputs.size() <= 3) return;
  const TensorView& mask = io.inputs[3];
  const Shape& result = io.outputs[0].shape();
  const int64_t keys = io.inputs[1].dim(-1);
  const int64_t columns = mask.type.rank() > 0 ? mask.dim(-1) : 1;
  const int64_t rows = mask.type.rank() > 1 ? mask.dim(-2) : 1;
  const int64_t start = matrix_offset(mask.shape(), {result.begin(), result.end() - 2}, matrix) +
                        query % rows * columns;
  const int64_t step = columns > 1 ? 1 : 0;
  if (mask.type.dtype == DType::kBool) {
    const uint8_t* counts = mask.as<uint8_t>() + start;
    for (int64_t key = 0; key < keys; ++key) {
      if (counts[key * step] == 0) scores[key] = -std::numeric_limits<float>::infinity();
    }
    return;
  }
  // The lowest float stands for "masked" in many exports, and has to stay finite.
  const float* terms = mask.as<float>() + start;
  const float inverse = 1 / scale;
  const float least = std::numeric_limits<float>::lowest() / 2 * std::min(scale, 1.0F);
  for (int64_t key = 0; key < keys; ++key) {
    const float term = terms[key * step];
    scores[key] +=
        (term < least && term >= std::numeric_limits<float>::lowest() ? least : term) * inverse;
  }
}

}  // namespace boxcar::host
