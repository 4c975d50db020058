// The two ends of the mask and keypoint heads.

#include "engine/backends/cuda/kernels/indexing.cuh"
#include "engine/backends/cuda/kernels/regions.cuh"
#include "engine/backends/heatmap.h"

namespace boxcar::cuda {
namespace {

/// From the rows of detections to those of their regions.
struct Survivors {
  /// -1 for a row that is unused.
  __device__ int region_of(int row) const {
    const int place = capacity.take_from(row);
    return place < regions.counts[row] ? regions.first_row(row) + place : -1;
  }

  RegionCounts regions;
  Divisor capacity;
};

struct ListRegion {
  __device__ void operator()(int row) const {
    const int image = from.image_of(row);
    regions[row] = image < 0 ? Box{} : boxes[image * capacity + row - from.first_row(image)];
    if (row < from.images) counts[row] = from.counts[row];
    if (row == 0) *total = from.first_row(from.images);
  }

  const Box* boxes;
  RegionCounts from;
  int capacity;
  Box* regions;
  int32_t* counts;
  int32_t* total;
};

/// `lanes` threads share a pixel's channels.
struct MaskPixel {
  __device__ void operator()(int index) const {
    int row = index / lanes;
    const int column = x.width.take_from(row);
    const int line = x.height.take_from(row);
    const int region = survivors.region_of(row);
    const auto k = static_cast<int>(ClassMasks::filter_of(labels[row], filters));
    float sum = 0;
    for (int c = index % lanes; c < x.channels && region >= 0; c += lanes)
      sum = fmaf(x(region, c, line, column), weight.real(k * x.channels + c), sum);
    sum = sum_across(lanes, sum) + bias.real(k);
    if (index % lanes == 0) y.set_real(index / lanes, region < 0 ? 0 : activate(activation, sum));
  }

  Maps x;
  Data weight;
  Data bias;
  const int32_t* labels;
  Survivors survivors;
  Data y;
  int filters;
  int lanes;
  Activation activation;
};

struct DoubleHeatmaps {
  __device__ void operator()(int index) const {
    const Maps::Place p = doubled.place(index);
    const auto cell = [&](int row, int column) { return x(p.n, p.c, row, column); };
    doubled.data.set_real(index, doubled_cell(cell, x.height, x.width, p.y, p.x));
  }

  Maps x;
  Maps doubled;
};

__device__ Peak highest_in_warp(Peak peak) {
  for (int gap = kWarp / 2; gap > 0; gap /= 2) {
    peak.take({__shfl_xor_sync(kWholeWarp, peak.value, gap),
               __shfl_xor_sync(kWholeWarp, peak.pixel, gap)});
  }
  return peak;
}

/// A warp for each keypoint, whose threads share the cells and then the patches.
struct FindKeypoint {
  __device__ void operator()(int index) const {
    const int lane = index % kWarp;
    int row = index / kWarp;
    const int k = keypoints.take_from(row);
    const int region = survivors.region_of(row);
    std::array<float, 3> found{};
    if (region >= 0) {
      const int first = (region * keypoints + k) * height * width;
      found = find(doubled + first, boxes[row], lane);
    }
    if (lane < 3) y.set_real(index / kWarp * 3 + lane, found[lane]);
  }

  __device__ std::array<float, 3> find(const float* cells, const Box& box, int lane) const {
    Peak highest;
    for (int i = lane; i < height * width; i += kWarp) highest.take({cells[i], i});
    const ResizedHeatmap map(cells, height, width, box);
    Peak peak;
    peak.take(map.beside(highest_in_warp(highest).pixel));
    for (int i = lane; i < (height + 1) * (width + 1); i += kWarp)
      map.search(i / (width + 1), i % (width + 1), peak);
    peak = highest_in_warp(peak);
    if (!gives_probability) return map.keypoint(peak, peak.value);
    float total = 0;
    for (int i = lane; i < height * width; i += kWarp) total += expf(cells[i] - peak.value);
    return map.keypoint(peak, 1 / sum_across(kWarp, total));
  }

  const float* doubled;
  Divisor keypoints;
  int height;
  int width;
  const Box* boxes;
  Survivors survivors;
  Data y;
  bool gives_probability;
};

TensorType doubled_type(const Shape& maps) {
  return f32({maps[0], maps[1], 2 * maps[2], 2 * maps[3]});
}

}  // namespace

void enqueue(const DetectedRegions& /*op*/, const Operands& io, Stream& stream) {
  for_each(stream, io.outputs[0].dim(0),
           ListRegion{io.inputs[0].as<Box>(), RegionCounts(io.inputs[1]),
                      narrow(io.inputs[0].dim(1)), io.outputs[0].as<Box>(),
                      io.outputs[1].as<int32_t>(), io.outputs[2].as<int32_t>()});
}

void enqueue(const ClassMasks& op, const Operands& io, Stream& stream) {
  const TensorView& labels = io.inputs[ClassMasks::kLabels];
  const int lanes = io.inputs[kInput].dim(1) >= kWarp ? kWarp : 1;
  for_each(stream, io.outputs[0].type.elements() * lanes,
           MaskPixel{io.inputs[kInput],
                     io.inputs[kWeight],
                     io.inputs[kBias],
                     labels.as<int32_t>(),
                     {RegionCounts(io.inputs[ClassMasks::kCounts]), labels.dim(1)},
                     io.outputs[0],
                     narrow(io.inputs[kWeight].dim(0)),
                     lanes,
                     op.activation});
}

size_t scratch_bytes(const HeatmapKeypoints& /*op*/, const Signature& signature) {
  return doubled_type(signature.inputs[0].shape).bytes();
}

void enqueue(const HeatmapKeypoints& op, const Operands& io, Stream& stream) {
  const TensorView doubled{doubled_type(io.inputs[0].shape()), io.scratch};
  for_each(stream, doubled.type.elements(), DoubleHeatmaps{io.inputs[0], doubled});
  for_each(stream, doubled.dim(0) * doubled.dim(1) * kWarp,
           FindKeypoint{doubled.as<float>(),
                        doubled.dim(1),
                        narrow(doubled.dim(2)),
                        narrow(doubled.dim(3)),
                        io.inputs[1].as<Box>(),
                        {RegionCounts(io.inputs[2]), io.inputs[1].dim(1)},
                        io.outputs[0],
                        op.gives_probability});
}

}  // namespace boxcar::cuda
