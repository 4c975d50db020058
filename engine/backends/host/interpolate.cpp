#include <cstring>
#include <numeric>
#include <utility>

#include "engine/backends/host/block.h"
#include "engine/backends/host/kernels.h"
#include "engine/backends/host/numbers.h"

namespace boxcar::host {
namespace {

struct Tap {
  int64_t cell;
  float weight;
};

/// For each place of the result along one axis, the cells that it is a mean of.
struct Filter {
  int64_t cells = 1;
  std::vector<std::vector<Tap>> taps = {{{0, 1}}};
};

/// Where a place of the result lies on the input. In float32, as ONNX Runtime has it.
float position(const Interpolate& op, float place, float from, float to, float scale) {
  using enum Interpolate::Coordinates;
  const float centred = (place + 0.5F) / scale - 0.5F;
  switch (op.coordinates) {
    case kHalfPixel:
      break;
    case kHalfPixelSymmetric:
      return centred + from / 2 * (1 - to / (scale * from));
    case kPytorchHalfPixel:
      return to > 1 ? centred : 0;
    case kAlignCorners:
      return to > 1 ? place * (from - 1) / (to - 1) : 0;
    case kAsymmetric:
      return place / scale;
    case kHalfPixelForNearest:
      return (place + 0.5F) / scale;
  }
  return centred;
}

float rounded(Interpolate::Rounding rounding, float x) {
  using enum Interpolate::Rounding;
  if (rounding == kHalfDown) return std::ceil(x - 0.5F);
  return rounding == kCeil ? std::ceil(x) : std::floor(rounding == kHalfUp ? x + 0.5F : x);
}

float weight_at(const Interpolate& op, float distance) {
  if (op.mode == Interpolate::Mode::kLinear) return std::max(1 - distance, 0.0F);
  const float a = op.cubic_coefficient;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a : 0;
}

Filter make_filter(const Interpolate& op, int64_t from, int64_t to, float scale) {
  Filter filter{from, std::vector<std::vector<Tap>>(to)};
  const auto inside = [&](int64_t cell) { return std::clamp<int64_t>(cell, 0, from - 1); };
  const float shrink = op.antialias ? std::min(scale, 1.0F) : 1;
  const float radius = op.mode == Interpolate::Mode::kCubic ? 2 : 1;
  const auto reach = convert<int64_t>(std::ceil(radius / shrink));
  for (int64_t place = 0; place < to; ++place) {
    std::vector<Tap>& taps = filter.taps[place];
    const float x = position(op, static_cast<float>(place), static_cast<float>(from),
                             static_cast<float>(to), scale);
    if (op.mode == Interpolate::Mode::kNearest) {
      taps.push_back({inside(convert<int64_t>(rounded(op.rounding, x))), 1});
      continue;
    }
    float total = 0;
    const auto below = convert<int64_t>(std::floor(x));
    for (int64_t cell = below - reach + 1; cell <= below + reach; ++cell) {
      const float weight = weight_at(op, std::abs(static_cast<float>(cell) - x) * shrink);
      if (weight == 0 || (op.exclude_outside && cell != inside(cell))) continue;
      taps.push_back({inside(cell), weight});
      total += weight;
    }
    for (Tap& tap : taps) tap.weight /= total;
  }
  return filter;
}

/// x is [outer, down.cells, across.cells, inner].
void apply(const Filter& down, const Filter& across, int64_t outer, int64_t inner, const float* x,
           float* y, Spread spread) {
  const auto height = std::ssize(down.taps);
  const int64_t line_floats = std::ssize(across.taps) * inner;
  spread(outer * height, line_floats, [&](int64_t first, int64_t end) {
    for (int64_t line = first; line < end; ++line) {
      const std::vector<Tap>& rows = down.taps[line % height];
      const auto pixel = [&, top = line / height * down.cells](const Tap& row, const Tap& column) {
        return x + ((top + row.cell) * across.cells + column.cell) * inner;
      };
      float* result = y + line * line_floats;
      for (const std::vector<Tap>& columns : across.taps) {
        if (inner == 1) {
          float sum = 0;
          for (const Tap& row : rows) {
            for (const Tap& column : columns)
              sum += row.weight * column.weight * *pixel(row, column);
          }
          *result = sum;
        } else if (rows.size() == 1 && columns.size() == 1) {
          std::memcpy(result, pixel(rows[0], columns[0]), inner * sizeof(float));
        } else {
          std::fill_n(result, inner, 0.0F);
          for (const Tap& row : rows) {
            for (const Tap& column : columns) {
              const float weight = row.weight * column.weight;
              const float* source = pixel(row, column);
              for (int64_t i = 0; i < inner; ++i) result[i] += weight * source[i];
            }
          }
        }
        result += inner;
      }
    }
  });
}

}  // namespace

// Two axes that are neighbours in memory take one pass, as height and width do in either layout.
void run(const Interpolate& op, const Operands& io, Spread spread) {
  const Interpolate::Target target = op.target(io.inputs);
  std::vector<size_t> order(target.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (io.inputs[0].type.layout == Layout::kChannelsLast) order = {0, 2, 3, 1};

  Shape shape;
  std::vector<size_t> waiting;
  for (const size_t axis : order) {
    if (target.scales[axis] != 1 || target.shape[axis] != io.inputs[0].shape()[axis]) {
      waiting.push_back(shape.size());
    }
    shape.push_back(io.inputs[0].shape()[axis]);
  }
  if (waiting.empty()) return copy(Block(io.inputs[0]), Block(io.outputs[0]), spread);

  const auto take_filter = [&] {
    const size_t at = waiting.back();
    waiting.pop_back();
    const int64_t to = target.shape[order[at]];
    return make_filter(op, std::exchange(shape[at], to), to, target.scales[order[at]]);
  };
  for (Tensor held; !waiting.empty();) {
    size_t first = waiting.back();
    const int64_t inner = extent_of(shape, first + 1, shape.size());
    const Filter across = take_filter();
    const bool paired = !waiting.empty() && waiting.back() + 1 == first;
    const Filter down = paired ? take_filter() : Filter();
    if (paired) --first;
    const Tensor result = waiting.empty() ? Tensor() : Tensor(f32(shape));
    apply(down, across, extent_of(shape, 0, first), inner,
          held.defined() ? held.as<float>() : io.inputs[0].as<float>(),
          waiting.empty() ? io.outputs[0].as<float>() : result.as<float>(), spread);
    held = result;
  }
}

}  // namespace boxcar::host
