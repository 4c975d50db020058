#pragma once

#include "engine/backends/cuda/cuda_queue.h"
#include "engine/backends/weight_store.h"

namespace boxcar::cuda {

/// The node that a kernel is being made for. Kernels copy what they keep of it.
struct Site {
  const Graph& graph;
  const Node& node;
  Precision precision;
  WeightStore& weights;
  CudaQueue& queue;

  const Value& input(size_t index) const { return graph.values[node.inputs[index]]; }
};

Kernel make_kernel(const Site& site);

// Those that go to the libraries.
Kernel make_kernel(const Conv& op, const Site& site);
Kernel make_kernel(const ConvTranspose& op, const Site& site);
Kernel make_kernel(const ExpandedDepthwise& op, const Site& site);
Kernel make_kernel(const Linear& op, const Site& site);
Kernel make_kernel(const MatMul& op, const Site& site);
Kernel make_kernel(const RoiLinear& op, const Site& site);

/// For the one that comes first in a RoiLinear.
Kernel make_roi_align(const RoiAlign& op);

}  // namespace boxcar::cuda
