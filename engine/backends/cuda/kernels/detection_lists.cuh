#pragma once

#include "engine/backends/cuda/kernels/suppress.cuh"
#include "engine/graph/ops/detection.h"

namespace boxcar::cuda {

/// The tensors of "detections", on the device.
struct Detections {
  explicit Detections(const std::vector<TensorView>& views)
      : boxes(views[0].as<Box>()),
        scores(views[1].as<float>()),
        labels(views[2].as<int32_t>()),
        counts(views[3].as<int32_t>()),
        sources(views[kDetectionSources].as<int32_t>()),
        capacity(narrow(views[1].dim(1))) {}

  __device__ void write(int image, int row, const Entrant& entrant) const {
    const int at = image * capacity + row;
    boxes[at] = entrant.box;
    scores[at] = entrant.score;
    labels[at] = entrant.label;
    sources[at] = entrant.source;
  }

  /// For a whole block: the `total` survivors, less any without area if `drops_empty`, then zeros.
  __device__ void write_all(int image, const Entrant* kept, int total, bool drops_empty) const {
    const auto thread = static_cast<int>(threadIdx.x);
    const auto is_dropped = [&](int i) {
      return drops_empty && (kept[i].box.width() <= 0 || kept[i].box.height() <= 0);
    };
    bool any_dropped = false;
    for (int i = thread; i < capacity; i += kSuppressThreads) {
      write(image, i, i < total ? kept[i] : Entrant());
      any_dropped = any_dropped || (i < total && is_dropped(i));
    }
    any_dropped = __syncthreads_or(any_dropped) != 0;
    if (thread > 0) return;
    int count = any_dropped ? 0 : total;
    for (int i = 0; i < total && any_dropped; ++i) {
      if (!is_dropped(i)) write(image, count++, kept[i]);
    }
    for (int i = count; i < total; ++i) write(image, i, Entrant());
    counts[image] = count;
  }

  Box* boxes;
  float* scores;
  int32_t* labels;
  int32_t* counts;
  int32_t* sources;
  int capacity;
};

}  // namespace boxcar::cuda
