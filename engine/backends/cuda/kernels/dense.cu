#include "engine/backends/cuda/kernels/dense.cuh"

namespace boxcar::cuda {

dense::Job::Job(const DenseLayer& layer)
    : input(layer.input.as<uint4>()),
      weights(layer.weight.as<uint4>()),
      pixels(narrow(layer.end.result.type.elements() / layer.end.channels())),
      window(layer.window),
      ending(layer.end),
      packs(ending.takes_packs()) {
  const auto chunks = [&](int64_t elements) {
    return narrow(elements * layer.weight.type.element_bytes() / sizeof(uint4));
  };
  const Shape& filter = layer.weight.shape();
  pitch = chunks(Rows(layer.input, filter[1]).pitch);
  tap_chunks = chunks(filter[1]);
  depth = chunks(layer.weight.type.elements() / filter[0]);
  rounds = narrow(ceil_div(depth, kChunks));
  // A linear layer's rows are images of one pixel.
  if (filter.size() == 2) return;
  taps_across = filter[3];
  height = narrow(layer.input.dim(2));
  width = narrow(layer.input.dim(3));
  result_height = layer.end.result.dim(2);
  result_width = layer.end.result.dim(3);
}

void enqueue(const DenseLayer& layer, Stream& stream) {
  using namespace dense;
  const Precision factors = layer.weight.type.precision;
  if (factors == Precision::kF16) return convolve<HalfProducts<Precision::kF16>>(layer, stream);
  if (factors == Precision::kBF16) return convolve<HalfProducts<Precision::kBF16>>(layer, stream);
  layer.on_tensor_cores ? convolve<SplitProducts>(layer, stream)
                        : convolve<PlainProducts>(layer, stream);
}

}  // namespace boxcar::cuda
