#include <limits>

#include "engine/backends/reference/kernels.h"

namespace boxcar::reference {

void run(const MaxPool& op, const Operands& io) {
  const TensorView& input = io.inputs[0];
  const Maps maps(input);
  fill_maps(io.outputs[0], [&](int64_t n, int64_t c, int64_t y, int64_t x) {
    float largest = -std::numeric_limits<float>::infinity();
    for (int i = 0; i < op.kernel; ++i) {
      for (int j = 0; j < op.kernel; ++j) {
        const int64_t row = op.window.source(y, i);
        const int64_t column = op.window.source(x, j);
        if (row < 0 || row >= input.dim(2) || column < 0 || column >= input.dim(3)) continue;
        largest = std::max(largest, maps(n, c, row, column));
      }
    }
    return largest;
  });
}

void run(const GlobalAveragePool& /*op*/, const Operands& io) {
  const TensorView& input = io.inputs[0];
  const Maps maps(input);
  fill_maps(io.outputs[0], [&](int64_t n, int64_t c, int64_t, int64_t) {
    double sum = 0;
    for (int64_t y = 0; y < input.dim(2); ++y) {
      for (int64_t x = 0; x < input.dim(3); ++x) sum += maps(n, c, y, x);
    }
    return sum / static_cast<double>(input.dim(2) * input.dim(3));
  });
}

void run(const ExpectedValues& /*op*/, const Operands& io) {
  const Maps logits(io.inputs[0]);
  const auto values = io.inputs[1].values<const float>();
  const auto count = std::ssize(values);
  fill_maps(io.outputs[0], [&](int64_t n, int64_t run, int64_t y, int64_t x) {
    const auto logit = [&](int64_t i) { return double{logits(n, run * count + i, y, x)}; };
    double largest = logit(0);
    for (int64_t i = 1; i < count; ++i) largest = std::max(largest, logit(i));
    double sum = 0;
    double total = 0;
    for (int64_t i = 0; i < count; ++i) {
      sum += std::exp(logit(i) - largest) * values[i];
      total += std::exp(logit(i) - largest);
    }
    return sum / total;
  });
}

void run(const ResizeNearest& /*op*/, const Operands& io) {
  const TensorView& input = io.inputs[0];
  const TensorView& output = io.outputs[0];
  const Maps maps(input);
  fill_maps(output, [&](int64_t n, int64_t c, int64_t y, int64_t x) {
    return maps(n, c, nearest_source(y, input.dim(2), output.dim(2)),
                nearest_source(x, input.dim(3), output.dim(3)));
  });
}

}  // namespace boxcar::reference
