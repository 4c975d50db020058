#include "engine/backends/cuda/kernels/indexing.cuh"
#include "engine/backends/host/taps.h"

namespace boxcar::cuda {
namespace {

struct PoolJob {
  Maps x;
  Maps y;
  Pool::Kind kind;
  Pool::Axis down;
  Pool::Axis across;
};

/// As host::Taps, in 32 bits, and with no division where there is no dilation.
struct Span {
  __device__ Span(const Pool::Axis& axis, int place, int least, int end) {
    if (axis.dilation > 1) {
      const host::Taps taps(axis, place, least, end);
      start = static_cast<int>(taps.start);
      count = static_cast<int>(taps.count);
      return;
    }
    const int corner = place * static_cast<int>(axis.stride) - static_cast<int>(axis.before);
    start = std::max(corner, least);
    count = std::max(std::min(corner + static_cast<int>(axis.kernel), end) - start, 0);
  }

  int start;
  int count;
};

template <int kCount>
struct PoolPack : PoolJob {
  __device__ void operator()(int index) const {
    const Maps::Place p = y.place(index * kCount);
    const Span rows(down, p.y, 0, x.height);
    const Span columns(across, p.x, 0, x.width);
    const bool largest = kind == Pool::Kind::kMax;
    Pack<kCount> result;
    for (float& value : result.of) value = largest ? -INFINITY : 0;
    for (int i = 0; i < rows.count; ++i) {
      for (int j = 0; j < columns.count; ++j) {
        const Pack<kCount> cell =
            x.data.pack<kCount>(x.offset(p.n, p.c, rows.start + i * static_cast<int>(down.dilation),
                                         columns.start + j * static_cast<int>(across.dilation)));
        for (int c = 0; c < kCount; ++c) {
          result.of[c] = largest ? fmaxf(result.of[c], cell.of[c]) : result.of[c] + cell.of[c];
        }
      }
    }
    if (!largest) {
      const int terms = kind == Pool::Kind::kMean ? rows.count * columns.count
                                                  : with_padding(down, p.y, x.height) *
                                                        with_padding(across, p.x, x.width);
      for (float& value : result.of) value /= static_cast<float>(terms);
    }
    y.data.set_pack(y.offset(p), result);
  }

  __device__ static int with_padding(const Pool::Axis& axis, int place, int extent) {
    return Span(axis, place, -static_cast<int>(axis.before), extent + static_cast<int>(axis.after))
        .count;
  }
};

/// A block for every few channels of an image, whose threads share out the pixels.
struct AverageAll {
  static constexpr int kThreads = 512;
  static constexpr int kChannels = 16;
  using Shared = float[kThreads];

  __device__ void operator()(int block, int thread) const {
    auto& sums = shared<Shared>();
    const int n = block / groups;
    const int c = block % groups * kChannels + thread % kChannels;
    const int pixels = x.height * x.width;
    float sum = 0;
    for (int pixel = thread / kChannels; pixel < pixels && c < x.channels;
         pixel += kThreads / kChannels) {
      sum += x(n, c, 0, pixel);
    }
    sums[thread] = sum;
    __syncthreads();
    if (thread >= kChannels || c >= x.channels) return;
    for (int other = thread + kChannels; other < kThreads; other += kChannels) sum += sums[other];
    y.set_real(n * x.channels + c, sum / static_cast<float>(pixels));
  }

  Maps x;
  Data y;
  int groups;
};

struct ResizeJob {
  Maps x;
  Maps y;
  host::ResizedAxis down;
  host::ResizedAxis across;
};

template <int kCount>
struct ResizePack : ResizeJob {
  __device__ void operator()(int index) const {
    const Maps::Place p = y.place(index * kCount);
    Pack<kCount> sums{};
    float total = 0;
    down.each_tap(p.y, [&](int64_t row, float row_weight) {
      across.each_tap(p.x, [&](int64_t column, float weight) {
        weight *= row_weight;
        const Pack<kCount> cell = x.data.pack<kCount>(
            x.offset(p.n, p.c, static_cast<int>(row), static_cast<int>(column)));
        for (int c = 0; c < kCount; ++c) sums.of[c] += weight * cell.of[c];
        total += weight;
      });
    });
    if (total != 1) {
      for (float& sum : sums.of) sum = total != 0 ? sum / total : 0;
    }
    y.data.set_pack(y.offset(p), sums);
  }
};

struct SampleOne {
  __device__ void operator()(int index) const {
    const Maps::Place p = y.place(index);
    const float across = host::grid_position(op, grid(p.n, p.y, p.x, 0), x.width);
    const float down = host::grid_position(op, grid(p.n, p.y, p.x, 1), x.height);
    float sum = 0;
    for (int corner = 0; corner < 4; ++corner) {
      const int top = static_cast<int>(floorf(down)) + corner / 2;
      const int left = static_cast<int>(floorf(across)) + corner % 2;
      if (top < 0 || top >= x.height || left < 0 || left >= x.width) continue;
      sum += (1 - fabsf(down - static_cast<float>(top))) *
             (1 - fabsf(across - static_cast<float>(left))) * x(p.n, p.c, top, left);
    }
    y.data.set_real(y.offset(p), sum);
  }

  GridSample op;
  Maps x;
  Maps grid;
  Maps y;
};

}  // namespace

void enqueue(const Pool& op, const Operands& io, Stream& stream) {
  const TensorView& x = io.inputs[0];
  const PoolJob job{x, io.outputs[0], op.kind, op.padded(0, x.dim(2)), op.padded(1, x.dim(3))};
  for_each_pack<PoolPack>(stream, io.outputs[0].type.elements(),
                          job.x.takes_packs() && job.y.takes_packs(), job);
}

void enqueue(const MaxPool& op, const Operands& io, Stream& stream) {
  const Pool::Axis axis{op.kernel, op.window.stride, op.window.dilation, op.window.pad,
                        op.window.pad};
  enqueue(Pool{Pool::Kind::kMax, {axis, axis}}, io, stream);
}

void enqueue(const GlobalAveragePool& /*op*/, const Operands& io, Stream& stream) {
  const TensorView& x = io.inputs[0];
  const int groups = narrow(ceil_div(x.dim(1), AverageAll::kChannels));
  for_each_block(stream, x.dim(0) * groups, AverageAll{x, io.outputs[0], groups});
}

void enqueue(const Interpolate& op, const Operands& io, Stream& stream) {
  const TensorView& x = io.inputs[0];
  const TensorView& y = io.outputs[0];
  const std::vector<float> scales = op.target(io.inputs).scales;
  if (scales[0] != 1 || scales[1] != 1) {
    fail(Code::kUnsupported, "the GPU resizes only height and width; use --device cpu");
  }
  const ResizeJob job{
      x, y, {op, x.dim(2), y.dim(2), scales[2]}, {op, x.dim(3), y.dim(3), scales[3]}};
  for_each_pack<ResizePack>(stream, y.type.elements(), job.x.takes_packs() && job.y.takes_packs(),
                            job);
}

void enqueue(const GridSample& op, const Operands& io, Stream& stream) {
  for_each(stream, io.outputs[0].type.elements(),
           SampleOne{op, io.inputs[0], io.inputs[1], io.outputs[0]});
}

}  // namespace boxcar::cuda
