#include "engine/models/parts/tower.h"

#include <utility>

namespace boxcar {

Tower::Tower(Layers& nn, SettingsReader& settings, std::string name)
    : nn_(nn), name_(std::move(name)), depth_(nn.weights.count(name_)) {
  if (nn.weights.has(name_ + ".0.1.weight") && !nn.weights.has(name_ + ".0.1.running_var"))
    groups_ = settings.integer("head_norm_groups", 32, 1, 4096);
}

ValueId Tower::operator()(ValueId x) const {
  for (int i = 0; i < depth_; ++i) {
    const std::string layer = cat(name_, '.', i);
    if (!has_group_norm()) {
      x = nn_.conv_norm(layer, x, Activation::kRelu);
      continue;
    }
    x = nn_.graph.node(
        layer + ".1", GroupNorm{.groups = groups_},
        {nn_.conv(layer + ".0", x, {.before_norm = true}), nn_.parameter(layer + ".1.weight", 1),
         nn_.parameter(layer + ".1.bias", 1)});
    x = nn_.activate(layer, x);
  }
  return x;
}

}  // namespace boxcar
