#include <limits>

#include "engine/backends/host/kernels.h"
#include "engine/backends/host/taps.h"

namespace boxcar::host {

void run(const Pool& op, const Operands& io, Spread spread) {
  const TensorView& x = io.inputs[0];
  const TensorView& y = io.outputs[0];
  const Shape in = x.type.strides();
  const Shape out = y.type.strides();
  const Pool::Axis down = op.padded(0, x.dim(2));
  const Pool::Axis across = op.padded(1, x.dim(3));
  const bool largest = op.kind == Pool::Kind::kMax;
  spread(y.dim(0) * y.dim(2), y.dim(1) * y.dim(3), [&](int64_t first, int64_t end) {
    std::vector<float> pixel(y.dim(1));
    for (int64_t index = first * y.dim(3); index < end * y.dim(3); ++index) {
      const int64_t n = index / y.dim(3) / y.dim(2);
      const int64_t row = index / y.dim(3) % y.dim(2);
      const int64_t column = index % y.dim(3);
      const Taps rows(down, row, 0, x.dim(2));
      const Taps columns(across, column, 0, x.dim(3));
      std::ranges::fill(pixel, largest ? -std::numeric_limits<float>::infinity() : 0);
      for (int64_t tap = 0; tap < rows.count * columns.count; ++tap) {
        const float* from = x.as<float>() + n * in[0] +
                            (rows.start + tap / columns.count * down.dilation) * in[2] +
                            (columns.start + tap % columns.count * across.dilation) * in[3];
        for (int64_t c = 0, step = in[1]; c < std::ssize(pixel); ++c) {
          pixel[c] = largest ? std::max(pixel[c], from[c * step]) : pixel[c] + from[c * step];
        }
      }
      int64_t terms = largest ? 1 : rows.count * columns.count;
      if (op.kind == Pool::Kind::kMeanWithPadding) {
        terms = Taps(down, row, -down.before, x.dim(2) + down.after).count *
                Taps(across, column, -across.before, x.dim(3) + across.after).count;
      }
      float* to = y.as<float>() + n * out[0] + row * out[2] + column * out[3];
      for (int64_t c = 0, step = out[1]; c < std::ssize(pixel); ++c) {
        to[c * step] = pixel[c] / static_cast<float>(terms);
      }
    }
  });
}

void run(const GridSample& op, const Operands& io, Spread spread) {
  const TensorView& x = io.inputs[0];
  const TensorView& y = io.outputs[0];
  const Shape in = x.type.strides();
  const Shape grid = io.inputs[1].type.strides();
  const Shape out = y.type.strides();
  const int64_t points = y.dim(2) * y.dim(3);
  spread(y.dim(0) * points, 4 * y.dim(1), [&](int64_t first, int64_t end) {
    for (int64_t index = first; index < end; ++index) {
      const int64_t n = index / points;
      const int64_t i = index % points / y.dim(3);
      const int64_t j = index % y.dim(3);
      const float* point = io.inputs[1].as<float>() + n * grid[0] + i * grid[1] + j * grid[2];
      const float across = grid_position(op, point[0], x.dim(3));
      const float down = grid_position(op, point[grid[3]], x.dim(2));
      float* to = y.as<float>() + n * out[0] + i * out[2] + j * out[3];
      for (int64_t c = 0; c < y.dim(1); ++c) to[c * out[1]] = 0;
      for (const float row : {std::floor(down), std::floor(down) + 1}) {
        for (const float column : {std::floor(across), std::floor(across) + 1}) {
          const auto top = static_cast<int64_t>(row);
          const auto left = static_cast<int64_t>(column);
          if (top < 0 || top >= x.dim(2) || left < 0 || left >= x.dim(3)) continue;
          const float weight = (1 - std::abs(down - row)) * (1 - std::abs(across - column));
          const float* from = x.as<float>() + n * in[0] + top * in[2] + left * in[3];
          for (int64_t c = 0; c < y.dim(1); ++c) to[c * out[1]] += weight * from[c * in[1]];
        }
      }
    }
  });
}

}  // namespace boxcar::host
