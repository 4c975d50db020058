#include <vector>

#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/layouts.h"
#include "engine/backends/cpu/simd/deformable.h"

// A query's places become cells and shares a vector at a time, and then each head sums its cells
// where they lie. An encoder's queries come in the order of their own cells, so one finds in cache
// most of what it reads.

namespace boxcar::cpu {
namespace {

using Input = DeformableAttention::Input;
using Query = simd::DeformableQuery;

/// The level of each point of each head of a query.
struct PointLevels {
  PointLevels(const DeformableAttention& op, const Shape& sides, const Query& query)
      : rows(query.padded, 1), columns(query.padded, 1), first_cells(query.padded) {
    for (int64_t head = 0, at = 0; head < query.heads; ++head) {
      int64_t first_cell = 0;
      for (size_t level = 0; level < op.points.size(); ++level) {
        for (int point = 0; point < op.points[level]; ++point, ++at) {
          rows[at] = static_cast<float>(sides[2 * level]);
          columns[at] = static_cast<float>(sides[2 * level + 1]);
          first_cells[at] = static_cast<int32_t>(first_cell);
        }
        first_cell += sides[2 * level] * sides[2 * level + 1];
      }
    }
  }

  std::vector<float> rows;
  std::vector<float> columns;
  std::vector<int32_t> first_cells;
};

Step attention_step(const DeformableAttention& op, const Loops& loops, const Signature& signature) {
  const Shape& weights = signature.inputs[Input::kWeights].shape;
  const int64_t channels = signature.outputs[0].shape[2];
  const int64_t points = weights[2] * weights[3];
  const Query sizes{.heads = weights[2],
                    .width = channels / weights[2],
                    .points = weights[3],
                    .discrete = op.discrete,
                    .padded = round_up(points, simd::kWidestLanes)};
  const int64_t taps = Query::kCorners * sizes.padded;
  const ThreadScratch scratch{2 * taps};
  const int64_t in_piece = ceil_div(4 * kPieceFloats, taps * sizes.width);

  const auto run = [=, attend = simd::deformable_loop(loops.set)](const Operands& io) {
    const TensorView& values = io.inputs[Input::kValues];
    const PointLevels levels(op, integers_of(io.inputs[Input::kLevels]), sizes);
    const int64_t queries = io.outputs[0].dim(1);
    const int64_t all = io.rows() * queries;
    parallel_for(ceil_div(all, in_piece), [&](int64_t piece, int thread) {
      Query query = sizes;
      query.rows = levels.rows.data();
      query.columns = levels.columns.data();
      query.first_cells = levels.first_cells.data();
      query.shares = scratch.of(io.scratch, thread);
      query.cells = reinterpret_cast<int32_t*>(query.shares + taps);
      for (int64_t i = piece * in_piece; i < std::min(all, (piece + 1) * in_piece); ++i) {
        query.values = values.as<float>() + i / queries * values.dim(1) * channels;
        query.places = io.inputs[Input::kPlaces].as<float>() + 2 * i * points;
        query.weights = io.inputs[Input::kWeights].as<float>() + i * points;
        query.output = io.outputs[0].as<float>() + i * channels;
        attend(query);
      }
    });
  };
  return {loops.name("deformable_attention"), run, scratch.bytes(signature.threads)};
}

}  // namespace

Kernel make_kernel(const DeformableAttention& op, const Site& site) {
  return in_layout(Layout::kPlain, op, [op, loops = site.loops](const Signature& signature) {
    return attention_step(op, loops, signature);
  });
}

}  // namespace boxcar::cpu
