#include <array>
#include <utility>

#include "engine/backends/cpu/coded.h"
#include "engine/backends/cpu/rescaler.h"
#include "engine/graph/channel_flow.h"
#include "engine/graph/quantization.h"

namespace boxcar::cpu {
namespace {

/// Their part of the result stays in L1 while each input adds its channels.
constexpr int64_t kPixelsAtOnce = 16;

/// `count` of a grid's channels, with numbers for each even where it has one for all.
Grid channels_of(const Grid& grid, int64_t first, int64_t count) {
  Grid part;
  part.scales.reserve(count);
  part.zeros.reserve(count);
  for (int64_t c = first; c < first + count; ++c) {
    part.scales.push_back(grid.scale(c));
    part.zeros.push_back(static_cast<uint8_t>(grid.zero(c)));
  }
  return part;
}

/// One input of a Concat, on its way into the result.
struct Joined {
  int64_t first_channel;
  int64_t channels;
  int64_t element_bytes;
  Rescaler rescaler;
};

void join_pixels(const std::vector<Joined>& parts, const Operands& io, int64_t first, int64_t end) {
  const int64_t width = io.outputs[0].dim(1);
  std::array<simd::RescaleRow, kPixelsAtOnce> rows;
  for (; first < end; first += kPixelsAtOnce) {
    const int64_t count = std::min(kPixelsAtOnce, end - first);
    for (size_t index = 0; index < parts.size(); ++index) {
      const Joined& part = parts[index];
      const auto* from = io.inputs[index].as<const std::byte>();
      uint8_t* to = io.outputs[0].as<uint8_t>() + part.first_channel;
      for (int64_t i = 0; i < count; ++i) {
        rows[i] = {from + (first + i) * part.channels * part.element_bytes, nullptr,
                   to + (first + i) * width};
      }
      part.rescaler(std::span(rows).first(count), 0, part.channels);
    }
  }
}

bool is_map(const TensorType& type) {
  return type.layout == Layout::kChannelsLast && type.elements() > 0;
}

}  // namespace

bool only_moves_codes(const Site& site) {
  const Node& node = site.node;
  const SharedGrid& grid = site.output().grid;
  const bool joins = is_any_of<Concat>(node.op);
  if (grid && grid->per_channel() && !is_any_of<MaxPool>(node.op)) {
    const auto grid_of = [&](ValueId id) { return site.graph.values[id].grid; };
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const SharedGrid copied = grid_of_channels(channel_sources(site.graph, node, i), grid_of);
      const SharedGrid own = grid_of(node.outputs[i]);
      if (!copied || !own || *copied != *own) return false;
    }
    return !is_any_of<Interpolate>(node.op);
  }
  if (!grid || grid->per_channel() || !(joins || moves_elements(node.op))) return false;
  const auto is_on_it = [&](ValueId id) {
    return site.graph.values[id].grid && *site.graph.values[id].grid == *grid;
  };
  return std::ranges::all_of(node.outputs, is_on_it) &&
         std::ranges::all_of(std::span(node.inputs).first(joins ? node.inputs.size() : 1),
                             is_on_it);
}

Kernel make_coded_concat(const Concat& op, const Site& site, Kernel otherwise) {
  const SharedGrid output = site.output().grid;
  std::vector<SharedGrid> inputs;
  inputs.reserve(site.node.inputs.size());
  for (const ValueId id : site.node.inputs) inputs.push_back(site.graph.values[id].grid);
  const auto by_channel = [](const SharedGrid& grid) {
    return !grid || !grid->per_channel() || grid->axis == 1;
  };
  if (op.axis != 1 || !output || !by_channel(output) || !std::ranges::all_of(inputs, by_channel)) {
    return otherwise;
  }
  return [=, loops = site.loops, otherwise = std::move(otherwise)](const Signature& signature) {
    if (!is_map(signature.outputs[0]) || !std::ranges::all_of(signature.inputs, is_map)) {
      return otherwise(signature);
    }
    std::vector<Joined> parts;
    parts.reserve(inputs.size());
    int64_t width = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorType& type = signature.inputs[i];
      const Meaning stored =
          Meaning::of(type.precision == Precision::kInt8 ? inputs[i].get() : nullptr);
      const Grid own = channels_of(*output, width, type.shape[1]);
      parts.push_back({width, type.shape[1], bytes_of(stored.stored),
                       Rescaler(loops, stored, std::nullopt, Activation::kNone, &own)});
      width += type.shape[1];
    }
    const auto run = [parts = std::move(parts), width](const Operands& io) {
      parallel_ranges(io.live_elements() / width, ceil_div(kPieceFloats, width),
                      [&](int64_t first, int64_t end) { join_pixels(parts, io, first, end); });
    };
    return Step{loops.name("join"), run};
  };
}

}  // namespace boxcar::cpu
