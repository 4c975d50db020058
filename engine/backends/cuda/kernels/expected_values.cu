#include "engine/backends/cuda/kernels/indexing.cuh"

namespace boxcar::cuda {
namespace {

struct ExpectOne {
  __device__ void operator()(int index) const {
    const Maps::Place p = result.place(index);
    const auto logit = [&](int i) { return logits(p.n, p.c * count + i, p.y, p.x); };
    float largest = logit(0);
    for (int i = 1; i < count; ++i) largest = fmaxf(largest, logit(i));
    float sum = 0;
    float total = 0;
    for (int i = 0; i < count; ++i) {
      const float weight = expf(logit(i) - largest);
      sum += weight * values.real(i);
      total += weight;
    }
    result.data.set_real(index, sum / total);
  }

  Maps logits;
  Data values;
  int count;
  Maps result;
};

}  // namespace

void enqueue(const ExpectedValues& /*op*/, const Operands& io, Stream& stream) {
  for_each(stream, io.outputs[0].type.elements(),
           ExpectOne{io.inputs[0], io.inputs[1], narrow(io.inputs[1].dim(0)), io.outputs[0]});
}

}  // namespace boxcar::cuda
