#include <cstring>
#include <numeric>
#include <utility>

#include "engine/backends/host/block.h"
#include "engine/backends/host/kernels.h"
#include "engine/backends/host/taps.h"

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

Filter make_filter(const Interpolate& op, int64_t from, int64_t to, float scale) {
  Filter filter{from, std::vector<std::vector<Tap>>(to)};
  const ResizedAxis axis(op, from, to, scale);
  for (int64_t place = 0; place < to; ++place) {
    std::vector<Tap>& taps = filter.taps[place];
    float total = 0;
    axis.each_tap(place, [&](int64_t cell, float weight) {
      taps.push_back({cell, weight});
      total += weight;
    });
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
