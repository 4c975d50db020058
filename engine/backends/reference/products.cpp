#include "engine/backends/host/kernels.h"
#include "engine/backends/reference/kernels.h"

namespace boxcar::reference {
namespace {

/// One row of `depth` floats times a matrix.
void multiply_row(const float* row, const float* matrix, int64_t depth, std::span<float> result) {
  for (int64_t column = 0; column < std::ssize(result); ++column) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += double{row[k]} * matrix[k * std::ssize(result) + column];
    }
    result[column] = static_cast<float>(sum);
  }
}

const float* matrix_of(const TensorView& view, const Shape& batch, int64_t index) {
  return view.as<float>() + matrix_offset(view.shape(), batch, index);
}

}  // namespace

void run(const MatMul& /*op*/, const Operands& io) {
  const auto [batch, rows, depth, columns] =
      MatMul::extents(io.inputs[0].shape(), io.inputs[1].shape());
  for (int64_t line = 0; line < element_count(batch) * rows; ++line) {
    multiply_row(matrix_of(io.inputs[0], batch, line / rows) + line % rows * depth,
                 matrix_of(io.inputs[1], batch, line / rows), depth,
                 io.outputs[0].values<float>().subspan(line * columns, columns));
  }
}

void run(const ScaledAttention& op, const Operands& io) {
  const TensorView& output = io.outputs[0];
  const Shape batch(output.shape().begin(), output.shape().end() - 2);
  const int64_t depth = io.inputs[0].dim(-1);
  const float scale = op.scale_for(depth);
  std::vector<float> scores(io.inputs[1].dim(-1));
  for (int64_t line = 0; line < element_count(batch) * output.dim(-2); ++line) {
    const int64_t matrix = line / output.dim(-2);
    const int64_t query = line % output.dim(-2);
    multiply_row(matrix_of(io.inputs[0], batch, matrix) + query * depth,
                 matrix_of(io.inputs[1], batch, matrix), depth, scores);
    host::add_mask(io, matrix, query, scale, scores.data());
    const double largest = std::ranges::max(scores);
    double total = 0;
    for (float& score : scores)
      total += score = static_cast<float>(std::exp((score - largest) * scale));
    for (float& score : scores) score = std::isinf(largest) ? 0 : static_cast<float>(score / total);
    multiply_row(scores.data(), matrix_of(io.inputs[2], batch, matrix), std::ssize(scores),
                 output.values<float>().subspan(line * output.dim(-1), output.dim(-1)));
  }
}

}  // namespace boxcar::reference
