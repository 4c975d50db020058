// Depthwise convolutions, the end of transposed ones, and what cuDNN and cuBLASLt leave of a layer.

#include "engine/backends/cuda/kernels/ending.cuh"

namespace boxcar::cuda {
namespace {

struct EndJob {
  Rows sums;
  Ending ending;
};

template <int kCount>
struct EndLayer : EndJob {
  __device__ void operator()(int index) const {
    int pixel = index * kCount;
    const int channel = ending.channels.take_from(pixel);
    ending.finish(
        pixel, channel,
        sums.data.given() ? sums.data.pack<kCount>(pixel * sums.pitch + channel) : Pack<kCount>{});
  }
};

struct DepthwiseJob {
  Maps x;
  Maps weight;
  Maps y;
  Window window;
  Ending ending;
};

template <int kCount>
struct Depthwise : DepthwiseJob {
  __device__ void operator()(int index) const {
    const Maps::Place p = y.place(index * kCount);
    Pack<kCount> sums{};
    for (int i = 0; i < weight.height; ++i) {
      const int row = p.y * window.stride - window.pad + i * window.dilation;
      for (int j = 0; j < weight.width && row >= 0 && row < x.height; ++j) {
        const int column = p.x * window.stride - window.pad + j * window.dilation;
        if (column < 0 || column >= x.width) continue;
        const Pack<kCount> values = x.data.pack<kCount>(x.offset(p.n, p.c, row, column));
        const Pack<kCount> taps = weight.data.pack<kCount>(weight.offset(0, p.c, i, j));
        for (int c = 0; c < kCount; ++c) sums.of[c] = fmaf(values.of[c], taps.of[c], sums.of[c]);
      }
    }
    ending.finish((p.n * y.height + p.y) * y.width + p.x, p.c, sums);
  }
};

struct TapsJob {
  Maps products;
  Maps y;
  Divisor stride;
  int padding;
  int window_height;
  int window_width;
  Divisor columns;  ///< Of a group.
  Ending ending;
};

template <int kCount>
struct SumTaps : TapsJob {
  __device__ void operator()(int index) const {
    const Maps::Place p = y.place(index * kCount);
    int group = p.c;
    const int k = columns.take_from(group);
    int last_row = p.y + padding;
    int last_column = p.x + padding;
    const int first_i = stride.take_from(last_row);
    const int first_j = stride.take_from(last_column);
    Pack<kCount> sums{};
    for (int i = first_i, row = last_row; i < window_height && row >= 0; i += stride, --row) {
      for (int j = first_j, x = last_column; j < window_width && x >= 0; j += stride, --x) {
        if (row >= products.height || x >= products.width) continue;
        const int channel = ((group * window_height + i) * window_width + j) * columns + k;
        const Pack<kCount> terms =
            products.data.pack<kCount>(products.offset(p.n, channel, row, x));
        for (int c = 0; c < kCount; ++c) sums.of[c] += terms.of[c];
      }
    }
    ending.finish((p.n * y.height + p.y) * y.width + p.x, p.c, sums);
  }
};

template <int kCount>
struct WidenChannels {
  __device__ void operator()(int index) const {
    const Maps::Place p = to.place(index * kCount);
    Pack<kCount> values{};
    for (int i = 0; i < kCount; ++i) {
      if (p.c + i < from.channels && p.n < filled) values.of[i] = from(p.n, p.c + i, p.y, p.x);
    }
    to.data.set_pack(index * kCount, values);
  }

  Maps from;
  Maps to;
  int filled;
};

}  // namespace

int capability_of_code() {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, block_kernel<EachIndex<EndLayer<1>>>),
        "loading a kernel");
  return attributes.ptxVersion;
}

void enqueue(const LayerEnd& end, const TensorView& sums, Stream& stream) {
  const int64_t count = end.result.type.elements();
  const int64_t pixels = count / end.channels();
  const EndJob job{{sums, sums.type.elements() / pixels}, Ending(end)};
  for_each_pack<EndLayer>(stream, count, job.sums.takes_packs() && job.ending.takes_packs(), job);
}

void enqueue(const ResizeNearest& /*op*/, const Operands& io, Stream& stream) {
  enqueue(LayerEnd{.residual = io.inputs[0], .result = io.outputs[0]}, {}, stream);
}

void enqueue_depthwise(const Window& window, const TensorView& input, const TensorView& weight,
                       const LayerEnd& end, Stream& stream) {
  const DepthwiseJob job{input, weight, end.result, window, Ending(end)};
  const bool packs = job.x.takes_packs() && job.weight.takes_packs() && job.ending.takes_packs();
  for_each_pack<Depthwise>(stream, end.result.type.elements(), packs, job);
}

void enqueue_sum_of_taps(const ConvTranspose& op, const TensorView& products, const Operands& io,
                         Stream& stream) {
  const Shape& filter = io.inputs[kWeight].shape();
  const LayerEnd end{
      .bias = io.inputs[kBias], .activation = op.activation, .result = io.outputs[0]};
  const TapsJob job{products,          end.result,        op.stride, op.padding,
                    narrow(filter[2]), narrow(filter[3]), filter[1], Ending(end)};
  const bool packs =
      filter[1] % kPack == 0 && job.products.takes_packs() && job.ending.takes_packs();
  for_each_pack<SumTaps>(stream, end.result.type.elements(), packs, job);
}

void copy_padded(const TensorView& from, const TensorView& to, Stream& stream) {
  const int64_t count = to.type.elements();
  const int filled = narrow(from.dim(0));
  if (Maps(to).takes_packs())
    return for_each(stream, count / kPack, WidenChannels<kPack>{from, to, filled});
  for_each(stream, count, WidenChannels<1>{from, to, filled});
}

}  // namespace boxcar::cuda
