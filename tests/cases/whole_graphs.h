#pragma once

#include "engine/runtime/compiled_model.h"

// Cases of several nodes, for what a backend does between them: tensors that lie within others,
// fusions, and replayed runs.

namespace boxcar {

/// A YOLO's block, its pooling, a step of its neck and its attention, on an input of [*, 16, 8,
/// 12].
Graph yolo_parts();

/// Layers, sums, cuts and joins in an order that follows from the seed, on such an input too.
Graph tangled_graph(int seed);

/// Runs a graph three times on other inputs each time, so that a device replays the last. Returns
/// the first difference from the reference backend's results, in words, or "".
std::string check_graph(const std::shared_ptr<const Backend>& backend, const Graph& graph,
                        int64_t images, float tolerance);

/// A tolerance for that: a few dozen layers, each of which rounds its input and its weights.
inline float rounding_of_a_graph(Precision precision) {
  return precision == Precision::kF32 ? 2e-5F : precision == Precision::kF16 ? 0x1p-7F : 0x1p-4F;
}

/// Likewise for two threads that run a graph at once, whose results must be a lone thread's to the
/// bit.
std::string check_two_threads(const std::shared_ptr<const Backend>& backend, const Graph& graph);

}  // namespace boxcar
