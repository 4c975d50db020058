#include "engine/models/parts/fpn.h"

namespace boxcar {

std::vector<Level> build_fpn(Layers& nn, const std::string& prefix,
                             const std::vector<FeatureMap>& inputs) {
  std::vector<Level> levels(inputs.size());
  ValueId above = 0;
  for (size_t i = inputs.size(); i-- > 0;) {
    const std::string inner = cat(prefix, "inner_blocks.", i);
    ValueId x = nn.conv_norm(inner, inputs[i].value, Activation::kNone);
    if (i + 1 < inputs.size()) {
      x = nn.add(inner + ".add", x, nn.graph.node(inner + ".resize", ResizeNearest{}, {above, x}));
    }
    above = x;
    x = nn.conv_norm(cat(prefix, "layer_blocks.", i), x, Activation::kNone);
    levels[i] = {cat(i), {x, inputs[i].stride}};
  }

  const FeatureMap top = levels.back().map;
  const std::string extra = prefix + "extra_blocks";
  if (!nn.weights.has_prefix(extra + ".")) {
    const ValueId pool = nn.graph.node(extra, MaxPool{1, {.stride = 2}}, {top.value});
    levels.push_back({"pool", {pool, 2 * top.stride}});
    return levels;
  }
  const bool from_pyramid =
      nn.weights.shape(extra + ".p6.weight", 4)[1] == nn.graph.shape(top.value)[1];
  const ValueId p6 =
      nn.conv(extra + ".p6", from_pyramid ? top.value : inputs.back().value, {.stride = 2});
  const ValueId p7 = nn.conv(extra + ".p7", nn.activate(extra, p6), {.stride = 2});
  levels.push_back({"p6", {p6, 2 * top.stride}});
  levels.push_back({"p7", {p7, 4 * top.stride}});
  return levels;
}

}  // namespace boxcar
