// A thread for each pack of channels of each query. A head's threads are neighbours, so they read
// its places together, and its part of a cell in one piece.

#include "engine/backends/cuda/kernels/data.cuh"
#include "engine/backends/cuda/kernels/kernels.h"

namespace boxcar::cuda {
namespace {

struct Level {
  int rows;
  int columns;
  int first_cell;
  int points;
};

struct DeformableJob {
  Data values;
  const float* places;
  const float* weights;
  Data result;
  Divisor width;
  Divisor heads;
  Divisor queries;
  int cells;
  int points;
  bool discrete;
  int count = 0;
  Level levels[kMostLevels];
};

/// NaN becomes `least`.
__device__ float within(float x, float least, int most) {
  return fminf(x > least ? x : least, static_cast<float>(most));
}

__device__ int nearest(float place, int extent) {
  return static_cast<int>(floorf(within(place * static_cast<float>(extent), 0, extent - 1) + 0.5F));
}

/// The first of the two cells that a place lies between along one axis, and the second's share.
struct Straddled {
  __device__ Straddled(float place, int extent) {
    const float position = within(fmaf(place, static_cast<float>(extent), -0.5F), -2, extent);
    low = static_cast<int>(floorf(position));
    fraction = position - floorf(position);
  }

  int low;
  float fraction;
};

template <int kCount>
struct AttendAtPlaces : DeformableJob {
  __device__ void operator()(int index) const {
    int rest = index * kCount;
    const int c = width.take_from(rest);
    int point = rest * points;
    const int channel = heads.take_from(rest) * width + c;
    queries.take_from(rest);
    const int image = rest;

    Pack<kCount> sums = {};
    for (int l = 0; l < count; ++l) {
      const Level level = levels[l];
      const auto add = [&](int y, int x, float share) {
        if (y < 0 || y >= level.rows || x < 0 || x >= level.columns) return;
        const int cell = image * cells + level.first_cell + y * level.columns + x;
        const Pack<kCount> value = values.pack<kCount>(cell * heads * width + channel);
        for (int i = 0; i < kCount; ++i) sums.of[i] = fmaf(value.of[i], share, sums.of[i]);
      };
      for (const int end = point + level.points; point < end; ++point) {
        const int at = 2 * point;
        const float weight = weights[point];
        if (discrete) {
          add(nearest(places[at + 1], level.rows), nearest(places[at], level.columns), weight);
          continue;
        }
        const Straddled x(places[at], level.columns);
        const Straddled y(places[at + 1], level.rows);
        add(y.low, x.low, weight * (1 - y.fraction) * (1 - x.fraction));
        add(y.low, x.low + 1, weight * (1 - y.fraction) * x.fraction);
        add(y.low + 1, x.low, weight * y.fraction * (1 - x.fraction));
        add(y.low + 1, x.low + 1, weight * y.fraction * x.fraction);
      }
    }
    result.set_pack(index * kCount, sums);
  }
};

}  // namespace

void enqueue(const DeformableAttention& op, const Operands& io, Stream& stream) {
  const TensorView& values = io.inputs[DeformableAttention::kValues];
  const TensorView& weights = io.inputs[DeformableAttention::kWeights];
  DeformableJob job{values,
                    io.inputs[DeformableAttention::kPlaces].as<float>(),
                    weights.as<float>(),
                    io.outputs[0],
                    values.dim(2) / weights.dim(2),
                    weights.dim(2),
                    weights.dim(1),
                    narrow(values.dim(1)),
                    narrow(weights.dim(3)),
                    op.discrete};
  const Shape sides = integers_of(io.inputs[DeformableAttention::kLevels]);
  int first_cell = 0;
  for (size_t l = 0; l < op.points.size(); ++l) {
    const Level level{narrow(sides[2 * l]), narrow(sides[2 * l + 1]), first_cell, op.points[l]};
    job.levels[job.count++] = level;
    first_cell += level.rows * level.columns;
  }
  const bool packs = job.width % kPack == 0 && job.values.takes_packs() && job.result.takes_packs();
  for_each_pack<AttendAtPlaces>(stream, io.outputs[0].type.elements(), packs, job);
}

}  // namespace boxcar::cuda
