// What cuDNN and cuBLASLt leave of a layer.

#include "engine/backends/cuda/kernels/indexing.cuh"

namespace boxcar::cuda {
namespace {

template <int kCount>
__device__ void add_to(Pack<kCount>& sums, const Pack<kCount>& terms) {
  for (int i = 0; i < kCount; ++i) sums.of[i] += terms.of[i];
}

template <int kCount>
__device__ Pack<kCount> activated(Activation activation, Pack<kCount> sums) {
  for (int i = 0; i < kCount; ++i) sums.of[i] = activate(activation, sums.of[i]);
  return sums;
}

struct EndJob {
  Data sums;
  Data bias;
  Data residual;
  Data result;
  Activation activation;
  int channels;
  int spare_channels = 0;  ///< Of the sums.
  bool resizes = false;
  Maps from;  ///< If it resizes: the residual, and the result.
  Maps to;
};

template <int kCount>
struct EndLayer : EndJob {
  __device__ void operator()(int index) const {
    const int at = index * kCount;
    const int in_sums = spare_channels > 0 ? at + at / channels * spare_channels : at;
    Pack<kCount> total = sums.given() ? sums.pack<kCount>(in_sums) : Pack<kCount>{};
    if (bias.given()) add_to(total, bias.pack<kCount>(at % channels));
    if (residual.given()) add_to(total, residual.pack<kCount>(resizes ? source_of(at) : at));
    result.set_pack(at, activated(activation, total));
  }

  __device__ int source_of(int at) const {
    const Maps::Place p = to.place(at);
    return from.offset(p.n, p.c, static_cast<int>(nearest_source(p.y, from.height, to.height)),
                       static_cast<int>(nearest_source(p.x, from.width, to.width)));
  }
};

struct DepthwiseJob {
  Maps x;
  Maps weight;
  Data bias;
  Maps y;
  Window window;
  Activation activation;
};

template <int kCount>
struct Depthwise : DepthwiseJob {
  __device__ void operator()(int index) const {
    const Maps::Place p = y.place(index * kCount);
    Pack<kCount> sums = bias.pack<kCount>(p.c);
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
    y.data.set_pack(index * kCount, activated(activation, sums));
  }
};

}  // namespace

void enqueue(const LayerEnd& end, Stream& stream) {
  const int64_t count = end.result.type.elements();
  EndJob job{end.sums, end.bias, end.residual, end.result, end.activation, narrow(count)};
  if (job.residual.given() && end.residual.shape() != end.result.shape()) {
    job.resizes = true;
    job.from = end.residual;
    job.to = end.result;
    job.channels = job.to.channels;
  }
  if (job.bias.given()) job.channels = narrow(end.bias.type.elements());
  if (job.sums.given())
    job.spare_channels = narrow((end.sums.type.elements() - count) / (count / job.channels));
  const bool packs = job.channels % kPack == 0 && job.sums.takes_packs() &&
                     job.bias.takes_packs() && job.residual.takes_packs() &&
                     job.result.takes_packs();
  for_each_pack<EndLayer>(stream, count, packs, job);
}

void enqueue(const Activate& op, const Operands& io, Stream& stream) {
  enqueue(LayerEnd{.sums = io.inputs[0], .activation = op.activation, .result = io.outputs[0]},
          stream);
}

void enqueue(const ResizeNearest& /*op*/, const Operands& io, Stream& stream) {
  enqueue(LayerEnd{.residual = io.inputs[0], .result = io.outputs[0]}, stream);
}

void enqueue_depthwise(const Conv& op, const Operands& io, Stream& stream) {
  const DepthwiseJob job{io.inputs[kInput], io.inputs[kWeight], io.inputs[kBias],
                         io.outputs[0],     op.window,          op.activation};
  const bool packs = job.x.takes_packs() && job.weight.takes_packs() && job.bias.takes_packs() &&
                     job.y.takes_packs();
  for_each_pack<Depthwise>(stream, io.outputs[0].type.elements(), packs, job);
}

}  // namespace boxcar::cuda
