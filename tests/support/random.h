#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "engine/graph/ops/boxes.h"
#include "engine/tensor/tensor.h"
#include "engine/tensor/visit_dtype.h"

namespace boxcar {

/// Seeded test data.
class Random {
 public:
  int between(int least, int most) { return std::uniform_int_distribution(least, most)(engine_); }

  Tensor uniform(Shape shape, float least = -1, float most = 1) {
    Tensor tensor({DType::kF32, std::move(shape)});
    std::uniform_real_distribution<float> values(least, most);
    for (float& value : tensor.values<float>()) value = values(engine_);
    return tensor;
  }

  /// Whole numbers, so that many are equal.
  Tensor whole(Shape shape, int least, int most, DType dtype = DType::kI64) {
    Tensor tensor({dtype, std::move(shape)});
    visit_dtype(dtype, [&]<class T>(T) {
      for (T& value : tensor.values<T>()) value = static_cast<T>(between(least, most));
    });
    return tensor;
  }

  /// Scaled so that a layer's results are about as large as its inputs.
  Tensor weight(const Shape& shape, float gain = 1) {
    const int64_t fan_in = element_count(shape) / shape[0];
    const float limit = gain * std::sqrt(3 / static_cast<float>(fan_in));
    return uniform(shape, -limit, limit);
  }

  /// As after a ReLU: this share is positive, and the rest is zero.
  Tensor sparse(Shape shape, float density) {
    Tensor tensor = uniform(std::move(shape), density - 1, density);
    for (float& value : tensor.values<float>()) value = std::max(value, 0.0F);
    return tensor;
  }

  /// Boxes of all sizes up to `side`, some of them past its edges.
  Tensor boxes(const Shape& shape, float side) {
    Tensor tensor = uniform(shape, 0, 1);
    for (Box& box : std::span(tensor.as<Box>(), tensor.type.elements() / 4)) {
      const float x = (box.x1 - 0.1F) * side;
      const float y = (box.y1 - 0.1F) * side;
      box = {x, y, x + box.x2 * box.x2 * side, y + box.y2 * box.y2 * side};
    }
    return tensor;
  }

 private:
  std::mt19937 engine_{20261225};
};

inline Tensor ints(const Shape& shape, const std::vector<int32_t>& values) {
  return Tensor::ints(shape, values);
}
inline Tensor floats(const Shape& shape, const std::vector<float>& values) {
  return Tensor::floats(shape, values);
}

}  // namespace boxcar
