#include "engine/backends/cpu/kernels.h"

#include <cstring>
#include <utility>

#include "engine/backends/cpu/layouts.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/base/text.h"

namespace boxcar::cpu {

std::string Loops::name(std::string_view algorithm) const {
  return cat(algorithm, ':', to_string(set));
}

bool takes_channels(const Part& part) {
  const TensorView& view = part.view;
  if (view.type.layout != Layout::kChannelsLast) return false;
  const MapShape map(view);
  return view.strides() == Shape{map.offset(1, 0, 0), 1, map.offset(0, 1, 0), map.pitch};
}

std::optional<std::vector<int32_t>> list_live_cells(const Operands& io) {
  const auto& [marks, reach, are_last] = io.live_cells;
  if (marks == nullptr) return std::nullopt;
  const MapShape map(io.outputs[0]);
  const int64_t pixels = io.outputs[0].dim(0) * map.height * map.width;
  if (pixels > INT32_MAX) return std::nullopt;
  std::vector<uint8_t> live(pixels);
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    if (marks[pixel] == 0) continue;
    const int64_t x = pixel % map.width;
    const int64_t y = pixel / map.width % map.height;
    const int64_t left = std::min<int64_t>(reach, x);
    const int64_t count = left + std::min<int64_t>(reach + 1, map.width - x);
    for (int64_t i = -std::min<int64_t>(reach, y); i <= reach && y + i < map.height; ++i)
      std::fill_n(&live[pixel + i * map.width - left], count, 1);
  }
  std::vector<int32_t> cells;
  for (int32_t pixel = 0; pixel < pixels; ++pixel) {
    if (live[pixel] != 0) cells.push_back(pixel);
  }
  if (std::ssize(cells) == pixels) return std::nullopt;
  const size_t bytes = io.outputs[0].type.element_bytes();
  for (int64_t pixel = 0, run = map.pitch == map.channels ? pixels : 1; are_last && pixel < pixels;
       pixel += run) {
    std::memset(io.outputs[0].as<std::byte>() + pixel * map.pitch * bytes, 0,
                run * map.channels * bytes);
  }
  return cells;
}

host::Spread on_threads() { return {parallel_ranges<host::Spread::Body>}; }

Kernel plain_kernel(const Op& op) {
  return [op](const Signature&) { return reference_step(op); };
}

Step host_step(const Op& op, const Signature& signature) {
  Step step = reference_step(op, on_threads());
  step.kernel = "strided";
  step.only_renames = only_renames(op, signature);
  if (op.traits().reuses == Reuses::kInPlace) step.may_overwrite = 0;
  if (is_any_of<Concat, Slice, Split>(op)) step.takes_part = [](const Part&) { return true; };
  return step;
}

Kernel host_kernel(const Op& op) {
  const Kernel kernel = [op](const Signature& signature) { return host_step(op, signature); };
  const Reads first = op.traits().reads(0);
  const bool needs_plain =
      first == Reads::kPlainFeatures || first == Reads::kTable || first == Reads::kShape;
  return needs_plain ? in_layout(Layout::kPlain, op, kernel) : kernel;
}

Kernel channels_last_kernel(const Op& op, Kernel kernel) {
  return in_layout(Layout::kChannelsLast, op, std::move(kernel));
}

Kernel fixed_kernel(Step step) {
  return [step = std::move(step)](const Signature&) { return step; };
}

}  // namespace boxcar::cpu
