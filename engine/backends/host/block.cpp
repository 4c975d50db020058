#include "engine/backends/host/block.h"

#include <cstring>

#include "engine/base/arithmetic.h"
#include "engine/base/error.h"
#include "engine/tensor/visit_dtype.h"

namespace boxcar::host {
namespace {

/// A cache line of floats.
constexpr int64_t kTile = 16;

template <class T>
void copy_runs(const Walk& walk, const T* from, T* to, Spread spread) {
  const Walk::Offsets steps = walk.steps();
  spread(walk.elements(), 1, [&](int64_t first, int64_t end) {
    walk.each_run(first, end, [&](const Walk::Offsets& at, int64_t count) {
      if (steps[0] == 1 && steps[1] == 1) {
        std::memcpy(to + at[0], from + at[1], count * sizeof(T));
      } else if (steps[0] == 1 && steps[1] == 0) {
        std::fill_n(to + at[0], count, from[at[1]]);
      } else {
        for (int64_t i = 0; i < count; ++i) to[at[0] + i * steps[0]] = from[at[1] + i * steps[1]];
      }
    });
  });
}

/// A transposition, in square tiles, so that each line that is fetched is used whole. `across` is
/// the axis along which the source is contiguous.
template <class T>
void copy_tiles(Walk& walk, Walk::Axis& across, const T* from, T* to, Spread spread) {
  const Walk::Axis whole = across;
  across = {ceil_div(whole.extent, kTile), {kTile * whole.strides[0], kTile, kTile}};
  const Walk::Offsets steps = walk.steps();
  spread(walk.elements(), kTile, [&](int64_t first, int64_t end) {
    walk.each_run(first, end, [&](const Walk::Offsets& at, int64_t count) {
      const int64_t rows = std::min(kTile, whole.extent - at[2]);
      for (int64_t left = 0; left < count; left += kTile) {
        for (int64_t row = 0; row < rows; ++row) {
          T* target = to + at[0] + row * whole.strides[0];
          const T* source = from + at[1] + row;
          for (int64_t i = left; i < std::min(count, left + kTile); ++i) {
            target[i * steps[0]] = source[i * steps[1]];
          }
        }
      }
    });
  });
}

}  // namespace

Block Block::cut(size_t axis, int64_t start, int64_t extent, int64_t step) const {
  Block part = *this;
  if (extent > 0)
    part.data += start * strides[axis] * static_cast<int64_t>(element.element_bytes());
  part.shape[axis] = extent;
  part.strides[axis] *= step;
  return part;
}

Block Block::broadcast(const TensorView& view, const Shape& shape) {
  Block block(view);
  block.shape = shape;
  block.strides = broadcast_strides(view, shape);
  return block;
}

void copy(const Block& from, const Block& to, Spread spread) {
  if (from.data == to.data) return;
  Walk walk(to.shape, {to.strides, from.strides});
  const auto across = std::find_if(walk.axes.begin(), walk.axes.end(),
                                   [](const Walk::Axis& axis) { return axis.strides[1] == 1; });
  const bool coded = to.element.precision == Precision::kInt8;
  visit_dtype(coded ? DType::kU8 : to.element.dtype, [&]<class T>(T) {
    const auto* source = reinterpret_cast<const T*>(from.data);
    auto* target = reinterpret_cast<T*>(to.data);
    if (across == walk.axes.end() || walk.steps()[1] <= 1) {
      return copy_runs(walk, source, target, spread);
    }
    copy_tiles(walk, *across, source, target, spread);
  });
}

int64_t checked_index(int64_t index, int64_t extent) {
  require(index >= -extent && index < extent, "index ", index, " is outside an axis of ", extent);
  return index < 0 ? index + extent : index;
}

}  // namespace boxcar::host
