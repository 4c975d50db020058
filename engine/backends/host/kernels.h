#pragma once

#include "engine/backends/box_lists.h"
#include "engine/backends/host/movement.h"
#include "engine/backends/kernel.h"
#include "engine/graph/op.h"

// Operators on host memory whose plain loops are also their fast ones. The reference backend and
// the CPU's share them, and ONNX's node tests are their oracle.

namespace boxcar::host {

// These take any layout.
void run(const Add& op, const Operands& io, Spread spread);
void run(const BatchNorm& op, const Operands& io, Spread spread);
void run(const Binary& op, const Operands& io, Spread spread);
void run(const Cast& op, const Operands& io, Spread spread);
void run(const Compare& op, const Operands& io, Spread spread);
void run(const GatherElements& op, const Operands& io, Spread spread);
void run(const GridSample& op, const Operands& io, Spread spread);
void run(const Mul& op, const Operands& io, Spread spread);
void run(const Pool& op, const Operands& io, Spread spread);
void run(const Range& op, const Operands& io, Spread spread);
void run(const ScatterElements& op, const Operands& io, Spread spread);
void run(const ShapeOf& op, const Operands& io, Spread spread);
void run(const Where& op, const Operands& io, Spread spread);

// The output has the input's layout.
void run(const Interpolate& op, const Operands& io, Spread spread);
void run(const Unary& op, const Operands& io, Spread spread);

// The output is plain.
void run(const Reduce& op, const Operands& io, Spread spread);

// All is plain.
void run(const CumSum& op, const Operands& io, Spread spread);
void run(const Gather& op, const Operands& io, Spread spread);
void run(const GatherNd& op, const Operands& io, Spread spread);
void run(const NonZero& op, const Operands& io, Spread spread);
void run(const ScatterNd& op, const Operands& io, Spread spread);
void run(const TopK& op, const Operands& io, Spread spread);

template <Moves Known>
void run(const Known& op, const Operands& io, Spread spread) {
  int64_t zero = 0;
  host::move(op, io, {[&](const Block& from, const Block& to) { copy(from, to, spread); }, &zero});
}

template <class Known>
concept HasKernel = requires(const Known& op, const Operands& io) {
  run(op, io, Spread());
};

/// The best `most` candidates that overlap no better one by more than the threshold.
using Suppress = std::function<Candidates(Candidates, float threshold, size_t most)>;
void select_boxes(const NonMaxSuppression& op, const Operands& io, const Suppress& suppress);

/// Adds the mask of a ScaledAttention to one query's scores, as if they had been scaled.
void add_mask(const Operands& io, int64_t matrix, int64_t query, float scale, float* scores);

}  // namespace boxcar::host
