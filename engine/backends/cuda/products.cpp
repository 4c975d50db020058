#include <utility>

#include "engine/backends/cuda/kernels/kernels.h"
#include "engine/backends/cuda/library_calls.h"
#include "engine/backends/cuda/make_kernel.h"
#include "engine/backends/cuda/steps.h"

namespace boxcar::cuda {
namespace {

/// An operand as a strided batch: plain, and with a matrix for each of `batch` if it `repeats`.
TensorType as_batch(const TensorType& given, const Shape& batch, bool repeats,
                    Precision precision) {
  Shape shape = given.shape;
  if (repeats) {
    shape.erase(shape.begin(), shape.end() - std::min(given.rank(), 2));
    shape.insert(shape.begin(), batch.begin(), batch.end());
  }
  return {DType::kF32, shape, Layout::kPlain, precision};
}

Step product_step(const Signature& signature, Gpu& gpu) {
  const Types& in = signature.inputs;
  const TensorType& y = signature.outputs[0];
  const MatMul::Extents size = MatMul::extents(in[0].shape, in[1].shape);
  if (size.depth == 0) {
    return {"cuda", [](const Operands& io) {
              CudaQueue::of(io).stream().fill(io.outputs[0].data, 0, io.outputs[0].type.bytes());
            }};
  }
  // One second matrix for the whole batch makes one wide product. One first matrix is copied for
  // each, since a stride must not be zero.
  const bool repeats = in[1].elements() != size.depth * size.columns;
  const Types operands = {as_batch(in[0], size.batch, repeats, y.precision),
                          as_batch(in[1], size.batch, repeats, y.precision)};
  // In column-major, every matrix is transposed, and so the second comes first.
  const auto matrix = [&](int64_t rows, int64_t columns) {
    return Product::Matrix{y.precision, columns, rows, columns, repeats ? rows * columns : 0};
  };
  Product problem{.a = matrix(size.depth, size.columns),
                  .b = matrix(size.rows, size.depth),
                  .d = matrix(size.rows, size.columns),
                  .batch = static_cast<int32_t>(element_count(size.batch))};
  if (!repeats) problem.b.columns = problem.d.columns = size.rows * std::exchange(problem.batch, 1);
  const auto from = [problem](int64_t first) {
    Product part = problem;
    part.batch =
        static_cast<int32_t>(std::min<int64_t>(problem.batch - first, Product::kMostBatch));
    return part;
  };

  Step step{"cublaslt"};
  step.set_up = [from, gpu = &gpu] { plan_call(*gpu, from(0)); };
  std::array<std::optional<size_t>, 2> offsets;
  for (size_t i = 0; i < 2; ++i) {
    if (operands[i] != in[i]) offsets[i] = add_scratch(step, operands[i].bytes());
  }
  step.run = [=](const Operands& io) {
    CudaQueue& queue = CudaQueue::of(io);
    const auto operand = [&](size_t i) {
      if (!offsets[i]) return io.inputs[i].as<std::byte>();
      const TensorView made{operands[i], io.scratch + *offsets[i]};
      copy(host::Block::broadcast(io.inputs[i], made.shape()), host::Block(made), queue.stream());
      return made.as<std::byte>();
    };
    const std::array starts = {operand(1), operand(0), io.outputs[0].as<std::byte>()};
    for (int64_t first = 0; first < problem.batch; first += Product::kMostBatch) {
      const int64_t bytes = first * static_cast<int64_t>(operands[0].element_bytes());
      enqueue_call(queue.libraries(), from(first),
                   {.weights = starts[0] + bytes * problem.a.batch_stride,
                    .input = starts[1] + bytes * problem.b.batch_stride,
                    .result = starts[2] + bytes * problem.d.batch_stride});
    }
  };
  return step;
}

}  // namespace

Kernel make_kernel(const MatMul& op, const Site& site) {
  return [op, gpu = &site.queue.stream().gpu()](const Signature& signature) {
    return signature.outputs[0].rank() > kMostRank ? host_step(op) : product_step(signature, *gpu);
  };
}

}  // namespace boxcar::cuda
