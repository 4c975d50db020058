#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/backends/reference/kernels.h"

namespace boxcar::reference {
namespace {

struct Tap {
  int64_t cell;
  double weight;
};

/// The cells that a place reads along one axis of its level.
std::vector<Tap> taps_at(float place, int64_t cells, bool discrete) {
  const auto extent = static_cast<float>(cells);
  if (discrete) {
    const float within = std::isnan(place) ? 0 : std::clamp(place * extent, 0.0F, extent - 1);
    return {{static_cast<int64_t>(std::floor(within + 0.5F)), 1}};
  }
  const float position = std::fma(place, extent, -0.5F);
  std::vector<Tap> taps;
  for (const float cell : {std::floor(position), std::floor(position) + 1}) {
    if (cell >= 0 && cell < extent)
      taps.push_back({static_cast<int64_t>(cell), 1 - std::abs(double{position} - cell)});
  }
  return taps;
}

}  // namespace

void run(const DeformableAttention& op, const Operands& io) {
  const TensorView& values = io.inputs[DeformableAttention::kValues];
  const TensorView& weights = io.inputs[DeformableAttention::kWeights];
  const Shape sides = integers_of(io.inputs[DeformableAttention::kLevels]);
  const int64_t heads = weights.dim(2);
  const int64_t channels = values.dim(2);
  const int64_t width = channels / heads;
  const float* place = io.inputs[DeformableAttention::kPlaces].as<float>();
  const float* weight = weights.as<float>();
  // `head` counts over all images and queries.
  for (int64_t head = 0; head < extent_of(weights.shape(), 0, 3); ++head) {
    int64_t first_cell = head / heads / weights.dim(1) * values.dim(1);
    std::vector<double> sums(width);
    for (size_t level = 0; level < op.points.size(); ++level) {
      const int64_t rows = sides[2 * level];
      const int64_t columns = sides[2 * level + 1];
      for (int point = 0; point < op.points[level]; ++point, place += 2, ++weight) {
        for (const Tap& y : taps_at(place[1], rows, op.discrete)) {
          for (const Tap& x : taps_at(place[0], columns, op.discrete)) {
            const int64_t cell = first_cell + y.cell * columns + x.cell;
            const float* value = values.as<float>() + cell * channels + head % heads * width;
            for (int64_t c = 0; c < width; ++c) sums[c] += *weight * y.weight * x.weight * value[c];
          }
        }
      }
      first_cell += rows * columns;
    }
    std::ranges::transform(sums, io.outputs[0].as<float>() + head * width,
                           [](double sum) { return static_cast<float>(sum); });
  }
}

}  // namespace boxcar::reference
