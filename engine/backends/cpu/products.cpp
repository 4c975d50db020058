#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/layouts.h"
#include "engine/backends/cpu/packed_matrix.h"
#include "engine/backends/reference/reference_backend.h"

// Products of two activations. The right side is packed for each run, as weights are at load.

namespace boxcar::cpu {
namespace {

constexpr int64_t kRowsPerPiece = 8 * simd::kTileRows;

/// The matrices of a plain tensor, packed one after another.
class PackedMatrices {
 public:
  PackedMatrices(const simd::GemmLoops& loops, const TensorType& type, int64_t depth,
                 int64_t columns)
      : layout_(loops, depth, columns, depth), count_(type.elements() / (depth * columns)) {}

  int64_t floats() const { return round_up(count_ * layout_.size(), simd::kWidestLanes); }

  void pack(const TensorView& view, float* packed) const {
    parallel_for(count_, [&](int64_t index, int) {
      const float* matrix = view.as<float>() + index * layout_.depth * layout_.columns;
      layout_.pack_rows(matrix, layout_.columns, packed + index * layout_.size());
    });
  }

  /// A product with the matrix that starts at `offset` in the tensor.
  simd::GemmRows job(const float* packed, int64_t offset) const {
    return {.b = packed + offset / (layout_.depth * layout_.columns) * layout_.size(),
            .depth = layout_.depth,
            .columns = layout_.columns};
  }

 private:
  PackedMatrix layout_;
  int64_t count_;
};

/// Calls `body(matrix, rows, thread)` for each tile of each matrix. A short tile repeats its last
/// row.
template <class Body>
void each_tile(int64_t matrices, int64_t rows, const Body& body) {
  const int64_t pieces = ceil_div(rows, kRowsPerPiece);
  parallel_for(matrices * pieces, [&](int64_t index, int thread) {
    const int64_t first = index % pieces * kRowsPerPiece;
    for (int64_t row = first; row < std::min(rows, first + kRowsPerPiece); row += simd::kTileRows) {
      std::array<int64_t, simd::kTileRows> tile{};
      for (int r = 0; r < simd::kTileRows; ++r) tile[r] = std::min(row + r, rows - 1);
      body(index / pieces, tile, thread);
    }
  });
}

Step matmul_step(const Loops& loops, const Signature& signature) {
  const MatMul::Extents size =
      MatMul::extents(signature.inputs[0].shape, signature.inputs[1].shape);
  if (size.depth == 0) return reference_step(MatMul{});
  const PackedMatrices right(loops.gemm, signature.inputs[1], size.depth, size.columns);
  const auto run = [size, right, multiply = loops.gemm.multiply](const Operands& io) {
    auto* packed = reinterpret_cast<float*>(io.scratch);
    right.pack(io.inputs[1], packed);
    each_tile(element_count(size.batch), size.rows, [&](int64_t matrix, const auto& rows, int) {
      const auto offset = [&](size_t i) {
        return matrix_offset(io.inputs[i].shape(), size.batch, matrix);
      };
      simd::GemmRows job = right.job(packed, offset(1));
      const float* left = io.inputs[0].as<float>() + offset(0);
      for (int r = 0; r < simd::kTileRows; ++r) {
        job.a[r] = left + rows[r] * size.depth;
        job.c[r] = io.outputs[0].as<float>() + (matrix * size.rows + rows[r]) * size.columns;
      }
      multiply(job);
    });
  };
  return {loops.name("matmul"), run, right.floats() * sizeof(float)};
}

/// Six queries at a time are scored against all the keys, so the scores never leave L1.
Step attention_step(const ScaledAttention& op, const Loops& loops, const Signature& signature) {
  const Shape& result = signature.outputs[0].shape;
  const Shape batch(result.begin(), result.end() - 2);
  const int64_t queries = result[batch.size()];
  const int64_t width = result.back();
  const int64_t depth = signature.inputs[0].shape.back();
  const int64_t length = signature.inputs[1].shape.back();
  const int64_t stride = round_up(length, simd::kWidestLanes);
  const PackedMatrices keys(loops.gemm, signature.inputs[1], depth, length);
  const PackedMatrices values(loops.gemm, signature.inputs[2], length, width);
  const size_t packed_bytes = (keys.floats() + values.floats()) * sizeof(float);
  const ThreadScratch scores{simd::kTileRows * stride};

  const auto run = [=, scale = op.scale_for(depth)](const Operands& io) {
    auto* packed = reinterpret_cast<float*>(io.scratch);
    keys.pack(io.inputs[1], packed);
    values.pack(io.inputs[2], packed + keys.floats());
    each_tile(element_count(batch), queries, [&](int64_t matrix, const auto& rows, int thread) {
      const auto offset = [&](size_t i) {
        return matrix_offset(io.inputs[i].shape(), batch, matrix);
      };
      simd::GemmRows score = keys.job(packed, offset(1));
      simd::GemmRows mix = values.job(packed + keys.floats(), offset(2));
      const float* first_query = io.inputs[0].as<float>() + offset(0);
      for (int r = 0; r < simd::kTileRows; ++r) {
        score.a[r] = first_query + rows[r] * depth;
        mix.a[r] = score.c[r] = scores.of(io.scratch + packed_bytes, thread) + r * stride;
        mix.c[r] = io.outputs[0].as<float>() + (matrix * queries + rows[r]) * width;
      }
      loops.gemm.multiply(score);
      std::array<float, simd::kTileRows> totals{};
      for (int r = 0; r < simd::kTileRows; ++r) {
        host::add_mask(io, matrix, rows[r], scale, score.c[r]);
        totals[r] = loops.rows.exponentials(score.c[r], length, scale, score.c[r]);
      }
      loops.gemm.multiply(mix);
      for (int r = 0; r < simd::kTileRows && (r == 0 || rows[r] != rows[r - 1]); ++r) {
        // The best key alone weighs 1, unless every key is masked.
        loops.rows.scale(mix.c[r], width, totals[r] < 0.5F ? 0 : 1 / totals[r], mix.c[r]);
      }
    });
  };
  return {loops.name("attention"), run, packed_bytes + scores.bytes(signature.threads)};
}

}  // namespace

Kernel make_kernel(const MatMul& op, const Site& site) {
  return in_layout(Layout::kPlain, op, [loops = site.loops](const Signature& signature) {
    return matmul_step(loops, signature);
  });
}

Kernel make_kernel(const ScaledAttention& op, const Site& site) {
  return in_layout(Layout::kPlain, op, [op, loops = site.loops](const Signature& signature) {
    return attention_step(op, loops, signature);
  });
}

}  // namespace boxcar::cpu
