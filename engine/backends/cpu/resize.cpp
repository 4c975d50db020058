#include <cstring>
#include <vector>

#include "engine/backends/cpu/coded.h"
#include "engine/backends/host/taps.h"

namespace boxcar::cpu {
namespace {

/// Of floats or of codes.
void copy_nearest_pixels(const Interpolate& op, const Operands& io) {
  const MapShape in(io.inputs[0]);
  const MapShape out(io.outputs[0]);
  const std::vector<float> scales = op.target(io.inputs).scales;
  const auto sources = [&](int axis) {
    std::vector<int64_t> cells(io.outputs[0].dim(axis));
    const host::ResizedAxis resized(op, io.inputs[0].dim(axis), std::ssize(cells), scales[axis]);
    for (int64_t place = 0; place < std::ssize(cells); ++place)
      resized.each_tap(place, [&](int64_t cell, float) { cells[place] = cell; });
    return cells;
  };
  const std::vector<int64_t> rows = sources(2);
  const std::vector<int64_t> columns = sources(3);
  const size_t bytes = io.outputs[0].type.element_bytes();
  const int64_t lines = io.outputs[0].dim(0) * out.height;
  parallel_ranges(lines, lines_in_piece(lines), [&](int64_t first, int64_t end) {
    for (int64_t line = first; line < end; ++line) {
      const int64_t from = in.offset(line / out.height, rows[line % out.height], 0);
      for (int64_t x = 0; x < out.width; ++x) {
        std::memcpy(io.outputs[0].as<std::byte>() + out.offset(0, line, x) * bytes,
                    io.inputs[0].as<std::byte>() + (from + columns[x] * in.pitch) * bytes,
                    out.channels * bytes);
      }
    }
  });
}

Step nearest_step(const Interpolate& op) {
  Step step{"nearest", [op](const Operands& io) { copy_nearest_pixels(op, io); }};
  step.takes_part = takes_channels;
  return step;
}

/// Whether the node's constant scales leave the images and the channels as they are.
bool resizes_pixels_to_nearest(const Interpolate& op, const Site& site) {
  const Tensor& scales = site.input(1).constant;
  return op.mode == Interpolate::Mode::kNearest && op.axes.empty() && scales.defined() &&
         scales.type.elements() == 4 && scales.as<float>()[0] == 1 && scales.as<float>()[1] == 1;
}

}  // namespace

Kernel make_kernel(const Interpolate& op, const Site& site) {
  if (!resizes_pixels_to_nearest(op, site)) return host_kernel(op);
  return [op, otherwise = host_kernel(op)](const Signature& signature) {
    return signature.inputs[0].layout == Layout::kChannelsLast ? nearest_step(op)
                                                               : otherwise(signature);
  };
}

Kernel make_coded_resize(const Interpolate& op, const Site& site) {
  const SharedGrid& grid = site.input(0).grid;
  const bool copies = resizes_pixels_to_nearest(op, site) && grid && grid->per_channel() &&
                      site.output().grid && *grid == *site.output().grid;
  return copies ? fixed_kernel(nearest_step(op)) : Kernel();
}

}  // namespace boxcar::cpu
