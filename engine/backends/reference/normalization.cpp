#include <span>

#include "engine/backends/reference/kernels.h"

namespace boxcar::reference {
namespace {

/// The output is the input with `change` done to each row along the last axis.
template <class Change>
void change_rows(const Operands& io, const Change& change) {
  const Tensor rows(f32(io.inputs[0].shape()));
  copy_elements(io.inputs[0], rows);
  const auto values = rows.values<float>();
  for (size_t first = 0; first < values.size(); first += rows.dim(-1)) {
    change(values.subspan(first, rows.dim(-1)));
  }
  copy_elements(rows, io.outputs[0]);
}

}  // namespace

void run(const BatchNorm& op, const Operands& io) {
  const Maps input(io.inputs[0]);
  fill_maps(io.outputs[0], [&](int64_t n, int64_t c, int64_t y, int64_t x) {
    const auto of = [&](size_t parameter) { return double{io.inputs[parameter].as<float>()[c]}; };
    return (input(n, c, y, x) - of(3)) / std::sqrt(of(4) + op.epsilon) * of(1) + of(2);
  });
}

void run(const LayerNorm& op, const Operands& io) {
  change_rows(io, [&](std::span<float> row) {
    const auto count = static_cast<double>(row.size());
    double mean = 0;
    double variance = 0;
    for (const float value : row) mean += value / count;
    for (const float value : row) variance += (value - mean) * (value - mean) / count;
    for (size_t c = 0; c < row.size(); ++c) {
      const double normal = (row[c] - mean) / std::sqrt(variance + op.epsilon);
      row[c] =
          static_cast<float>(normal * io.inputs[1].as<float>()[c] + io.inputs[2].as<float>()[c]);
    }
  });
}

void run(const Softmax& /*op*/, const Operands& io) {
  change_rows(io, [](std::span<float> row) {
    const double largest = *std::max_element(row.begin(), row.end());
    double sum = 0;
    for (const float value : row) sum += std::exp(value - largest);
    for (float& value : row) value = static_cast<float>(std::exp(value - largest) / sum);
  });
}

}  // namespace boxcar::reference
