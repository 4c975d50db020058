#include "engine/backends/cpu/coded.h"

#include <utility>

#include "engine/backends/cpu/layouts.h"
#include "engine/graph/quantization.h"

namespace boxcar::cpu {
namespace {

/// Empty where the node has no kernel that takes its channels side by side, as codes.
Kernel make_channel_kernel(const Site& site, const std::vector<const Grid*>& grids) {
  const Op& op = site.node.op;
  const auto by_channel = [&](const Grid* grid) {
    return !grid->per_channel() || grid->axis == channel_axis(op);
  };
  if (!std::ranges::all_of(grids, by_channel)) return {};
  if (is_any_of<Conv, ExpandedDepthwise, Linear>(op)) return make_coded_layer(site);
  if (const auto* pool = std::get_if<MaxPool>(&op)) return make_coded_max_pool(*pool, site);
  if (const auto* resize = std::get_if<Interpolate>(&op)) return make_coded_resize(*resize, site);
  if (const auto* pool = std::get_if<RoiAlign>(&op)) return make_coded_roi_align(*pool, site);
  if (const auto* both = std::get_if<RoiLinear>(&op)) return make_coded_roi_linear(*both, site);
  return is_any_of<GlobalAveragePool>(op) ? make_coded_mean(site) : Kernel();
}

}  // namespace

Kernel kernel_for(const Site& site) {
  const Op& op = site.node.op;
  const auto in_floats = [&] {
    return std::visit([&](const auto& known) { return make_kernel(known, site); }, op);
  };
  std::vector<const Grid*> grids;
  for (const ValueIds& ids : {site.node.inputs, site.node.outputs}) {
    for (const ValueId id : ids) {
      if (site.graph.values[id].grid) grids.push_back(site.graph.values[id].grid.get());
    }
  }
  if (grids.empty()) return in_floats();
  if (is_any_of<Activate, Add, Mul, Quantize>(op)) {
    return make_coded_elementwise(site, on_floats(site, in_floats()));
  }
  if (only_moves_codes(site)) return on_codes(site, in_floats());
  if (const auto* concat = std::get_if<Concat>(&op)) {
    return make_coded_concat(*concat, site, on_floats(site, in_floats()));
  }
  Kernel kernel = make_channel_kernel(site, grids);
  if (!kernel) return on_floats(site, in_floats());
  const Layout layout = is_any_of<Linear>(op) ? Layout::kPlain : Layout::kChannelsLast;
  return on_codes(site, in_layout(layout, op, std::move(kernel)));
}

}  // namespace boxcar::cpu
