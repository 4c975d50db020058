// Attention in float32, and the choice between that and the tensor cores.

#include "engine/backends/cuda/kernels/attention.cuh"

namespace boxcar::cuda {
namespace {

/// Something for each of a warp's queries, in one load.
constexpr int kQueries = 4;
struct alignas(16) PerQuery {
  float of[kQueries];
};

struct Attend : AttentionJob {
  static constexpr int kWarps = 4;
  static constexpr int kThreads = kWarps * kWarp;
  static constexpr int kBlockQueries = kWarps * kQueries;
  /// Of a head's channels. A wider head takes several rounds for its scores, and several blocks.
  static constexpr int kChunk = 2 * kWarp;

  struct Shared {
    PerQuery query_tile[kWarps][kChunk];
    float key_tile[kWarp][kChunk + 1];  // Odd, so that its rows are in different banks.
    float value_tile[kWarp][kChunk];
    PerQuery weights[kWarps][kWarp];
  };

  /// A lane has a key of the tile while it scores, and then some channels of the result.
  __device__ void operator()(int block, int thread) const {
    auto& [query_tile, key_tile, value_tile, weights] = shared<Shared>();
    const int warp = thread / kWarp;
    const int lane = thread % kWarp;
    const int first_query = block % query_blocks * kBlockQueries;
    const int first_channel = block / query_blocks % chunks * kChunk;
    const int channels = std::min(width - first_channel, int{kChunk});
    const int matrix = block / query_blocks / chunks;
    const Indexer::Offsets at = starts(matrix);
    const int mask_start = mask_starts(matrix).in[1];
    const int count = counts != nullptr ? counts[matrix / heads] : length;

    float largest[kQueries];
    float totals[kQueries] = {};
    float sums[kQueries][kChunk / kWarp] = {};
    for (float& value : largest) value = -INFINITY;

    for (int first_key = 0; first_key < count; first_key += kWarp) {
      const int keys = std::min(count - first_key, int{kWarp});
      PerQuery scores = {};
      for (int start = 0; start < depth; start += kChunk) {
        const int part = std::min(depth - start, int{kChunk});
        __syncthreads();
        for (int i = thread; i < kBlockQueries * part && (first_key == 0 || depth > kChunk);
             i += kThreads) {
          const int row = i / part;
          const bool live = first_query + row < rows;
          query_tile[row / kQueries][i % part].of[row % kQueries] =
              live ? q(at.in[1], first_query + row, start + i % part) : 0;
        }
        for (int i = thread; i < kWarp * part; i += kThreads) {
          // Neighbouring threads read neighbours in memory.
          const int key = k.column_step == 1 ? i / part : i % kWarp;
          const int d = k.column_step == 1 ? i % part : i / kWarp;
          key_tile[key][d] = key < keys ? k(at.in[2], first_key + key, start + d) : 0;
        }
        for (int i = thread; i < keys * kChunk && start == 0; i += kThreads) {
          const int c = i % kChunk;
          value_tile[i / kChunk][c] =
              c < channels ? v(at.in[3], first_key + i / kChunk, first_channel + c) : 0;
        }
        __syncthreads();
        for (int d = 0; d < part; ++d) {
          const PerQuery query = query_tile[warp][d];
          for (int i = 0; i < kQueries; ++i)
            scores.of[i] = fmaf(query.of[i], key_tile[lane][d], scores.of[i]);
        }
      }

#pragma unroll
      for (int i = 0; i < kQueries; ++i) {
        const int row = first_query + warp * kQueries + i;
        const float score =
            lane < keys && row < rows
                ? scores.of[i] * scale + mask_term(mask_start, row, first_key + lane)
                : -INFINITY;
        const float new_largest = fmaxf(largest[i], largest_across(kWarp, score));
        const float shift = new_largest == -INFINITY ? 0 : new_largest;
        const float fading = expf(largest[i] - shift);
        largest[i] = new_largest;
        scores.of[i] = expf(score - shift);
        totals[i] = totals[i] * fading + scores.of[i];
        for (float& sum : sums[i]) sum *= fading;
      }
      weights[warp][lane] = scores;
      __syncwarp();
      for (int key = 0; key < keys; ++key) {
        const PerQuery weight = weights[warp][key];
#pragma unroll
        for (int c = 0; c < kChunk / kWarp; ++c) {
          if (c * kWarp >= channels) continue;
          const float value = value_tile[key][c * kWarp + lane];
          for (int i = 0; i < kQueries; ++i) sums[i][c] = fmaf(weight.of[i], value, sums[i][c]);
        }
      }
    }

#pragma unroll
    for (int i = 0; i < kQueries; ++i) {
      const int row = first_query + warp * kQueries + i;
      const float total = sum_across(kWarp, totals[i]);
#pragma unroll
      for (int c = 0; c < kChunk / kWarp; ++c) {
        if (row >= rows || c * kWarp + lane >= channels) continue;
        y.data.set_real(
            at.in[0] + row * y.row_step + (first_channel + c * kWarp + lane) * y.column_step,
            total != 0 ? sums[i][c] / total : 0);
      }
    }
  }

  int query_blocks;
  int chunks;
};

/// That of the queries, keys or values, if any is narrow. The others may be constants.
Precision factors_of(const Types& inputs) {
  return std::max({inputs[0].precision, inputs[1].precision, inputs[2].precision});
}

bool suit_tensor_cores(const Types& inputs, int64_t depth, int64_t width) {
  return factors_of(inputs) != Precision::kF32 && std::max(depth, width) <= kWidestHalfHead;
}

void attend(const AttentionJob& job, const Operands& io, Stream& stream) {
  if (suit_tensor_cores(types_of(io.inputs), job.depth, job.width))
    return attend_on_tensor_cores(job, factors_of(types_of(io.inputs)), stream);
  const Attend body{job, narrow(ceil_div(job.rows, Attend::kBlockQueries)),
                    narrow(ceil_div(job.width, Attend::kChunk))};
  for_each_block(stream, int64_t{job.starts.count} * body.chunks * body.query_blocks, body);
}

}  // namespace

bool attends_on_tensor_cores(const Attention& op, const Types& inputs) {
  return suit_tensor_cores(inputs, inputs[0].shape[2] / op.heads, 0);
}

bool attends_on_tensor_cores(const ScaledAttention& /*op*/, const Types& inputs) {
  return suit_tensor_cores(inputs, inputs[0].shape.back(), inputs[2].shape.back());
}

void enqueue(const Attention& op, const Operands& io, Stream& stream) {
  const TensorView& y = io.outputs[0];
  const int channels = narrow(y.dim(2));
  const int width = channels / op.heads;
  const Shape batch = {y.dim(0), op.heads};
  const auto starts = [&](const TensorView& view) {
    return Shape{view.dim(0) > 1 ? view.dim(1) * channels : 0, width};
  };
  const auto rows = [&](const TensorView& view) { return Matrices{view, channels, 1}; };
  const std::vector<TensorView>& in = io.inputs;
  // The result's own strides put the images outermost, which `counts` relies on.
  const Shape in_result = {y.dim(1) * channels, width};
  attend({.starts = {batch, {in_result, starts(in[0]), starts(in[1]), starts(in[2])}},
          .mask_starts = {batch, {in_result}},
          .y = rows(y),
          .q = rows(in[0]),
          .k = rows(in[1]),
          .v = rows(in[2]),
          .rows = narrow(y.dim(1)),
          .length = narrow(in[1].dim(1)),
          .depth = width,
          .width = width,
          .scale = 1 / std::sqrt(static_cast<float>(width)),
          .counts = in.size() > 3 ? in[3].as<int32_t>() : nullptr,
          .heads = op.heads},
         io, stream);
}

void enqueue(const ScaledAttention& op, const Operands& io, Stream& stream) {
  const TensorView& y = io.outputs[0];
  const std::vector<TensorView>& in = io.inputs;
  const TensorView mask = in.size() > 3 ? in[3] : TensorView();
  const Shape batch(y.shape().begin(), y.shape().end() - 2);
  const auto strides = [&](const TensorView& view) { return broadcast_strides(view, y.shape()); };
  const auto matrices = [&](const TensorView& view) {
    const Shape all = strides(view);
    return Matrices{view, narrow(all[batch.size()]), narrow(all.back())};
  };
  Matrices keys = matrices(in[1]);
  std::swap(keys.row_step, keys.column_step);
  attend({.starts = {batch, {strides(y), strides(in[0]), strides(in[1]), strides(in[2])}},
          .mask_starts = {batch, {strides(y), strides(mask)}},
          .y = matrices(y),
          .q = matrices(in[0]),
          .k = keys,
          .v = matrices(in[2]),
          .mask = matrices(mask),
          .rows = narrow(y.dim(-2)),
          .length = narrow(in[1].dim(-1)),
          .depth = narrow(in[0].dim(-1)),
          .width = narrow(y.dim(-1)),
          .scale = op.scale_for(in[0].dim(-1))},
         io, stream);
}

}  // namespace boxcar::cuda
