// YOLO's blocks that route maps through other blocks: shortcuts, partial stages and pyramids of
// pools.

#include "engine/models/families/yolo/module.h"

namespace boxcar::yolo {
namespace {

/// `result`, plus the block's input if the block says `add`.
ValueId with_shortcut(Module& self, ValueId x, ValueId result) {
  return self.flag("add") ? self.sum(result, x) : result;
}

/// As chunk(2) cuts it.
ValueId first_half(Module& self, ValueId x) {
  return self.slice(x, 1, 0, (self.channels(x) + 1) / 2);
}
ValueId second_half(Module& self, ValueId x) {
  return self.slice(x, 1, (self.channels(x) + 1) / 2, INT64_MAX);
}

/// Runs `x` through one block after another, and joins `kept` and every block's result.
ValueId joined_chain(Module& self, ValueIds kept, ValueId x, const std::vector<Module*>& blocks) {
  for (Module* block : blocks) x = kept.emplace_back((*block)(x));
  return self.concat(std::move(kept));
}

ValueId bottleneck(Module& self, ValueId x) {
  return with_shortcut(self, x, self["cv2"](self["cv1"](x)));
}

ValueId inverted_block(Module& self, ValueId x) { return with_shortcut(self, x, self["cv1"](x)); }

ValueId ghost_bottleneck(Module& self, ValueId x) {
  const ValueId main = self["conv"](x);
  return self.sum(main, self["shortcut"](x));
}

ValueId resnet_block(Module& self, ValueId x) {
  const ValueId shortcut = self["shortcut"](x);
  const ValueId sum = self.sum(self["cv3"](self["cv2"](self["cv1"](x))), shortcut);
  return self.node(Activate{Activation::kRelu}, {sum});
}

ValueId resnet_layer(Module& self, ValueId x) { return self["layer"](x); }

ValueId c1(Module& self, ValueId x) {
  x = self["cv1"](x);
  return self.sum(self["m"](x), x);
}

ValueId c2(Module& self, ValueId x) {
  x = self["cv1"](x);
  const ValueId deep = self["m"](first_half(self, x));
  return self["cv2"](self.concat({deep, second_half(self, x)}));
}

ValueId c2f(Module& self, ValueId x) {
  x = self["cv1"](x);
  return self["cv2"](joined_chain(self, {x}, second_half(self, x), self["m"].children()));
}

ValueId c3(Module& self, ValueId x) {
  const ValueId deep = self["m"](self["cv1"](x));
  return self["cv3"](self.concat({deep, self["cv2"](x)}));
}

ValueId c3f(Module& self, ValueId x) {
  const ValueId side = self["cv2"](x);
  x = self["cv1"](x);
  return self["cv3"](joined_chain(self, {side, x}, x, self["m"].children()));
}

ValueId rep_c3(Module& self, ValueId x) {
  const ValueId side = self["cv2"](x);
  return self["cv3"](self.sum(self["m"](self["cv1"](x)), side));
}

ValueId bottleneck_csp(Module& self, ValueId x) {
  const ValueId deep = self["cv3"](self["m"](self["cv1"](x)));
  return self["cv4"](self["act"](self["bn"](self.concat({deep, self["cv2"](x)}))));
}

ValueId elan(Module& self, ValueId x) {
  x = self["cv1"](x);
  return self["cv4"](joined_chain(self, {x}, second_half(self, x), {&self["cv2"], &self["cv3"]}));
}

ValueId hgnet_block(Module& self, ValueId x) {
  const ValueId all = joined_chain(self, {x}, x, self["m"].children());
  return with_shortcut(self, x, self["ec"](self["sc"](all)));
}

ValueId area_attention_stage(Module& self, ValueId x) {
  ValueId y = self["cv1"](x);
  y = self["cv2"](joined_chain(self, {y}, y, self["m"].children()));
  if (!self.has_weight("gamma")) return y;
  return self.sum(self.node(Mul{}, {y, self.reshape(self.parameter("gamma", 1), {-1, 1, 1})}), x);
}

/// Attention and then the layers called `feed_forward`, each perhaps with a shortcut.
ValueId attend_and_mix(Module& self, ValueId x, const char* feed_forward, bool shortcuts) {
  for (const char* part : {"attn", feed_forward}) {
    const ValueId y = self[part](x);
    x = shortcuts ? self.sum(y, x) : y;
  }
  return x;
}

ValueId psa_block(Module& self, ValueId x) {
  return attend_and_mix(self, x, "ffn", self.flag("add"));
}
ValueId area_block(Module& self, ValueId x) { return attend_and_mix(self, x, "mlp", true); }

/// Half of the channels go through attention, and the rest go round it.
ValueId partial_attention(Module& self, ValueId x) {
  x = self["cv1"](x);
  const ValueId half = second_half(self, x);
  const ValueId attended =
      self.kind() == "PSA" ? attend_and_mix(self, half, "ffn", true) : self["m"](half);
  return self["cv2"](self.concat({first_half(self, x), attended}));
}

ValueId parallel_pools(Module& self, ValueId x) {
  ValueIds maps = {self["cv1"](x)};
  for (Module* pool : self["m"].children()) maps.push_back((*pool)(maps[0]));
  return self["cv2"](self.concat(maps));
}

ValueId repeated_pool(Module& self, ValueId x) {
  constexpr int kMostPools = 64;
  const int pools = self.find("n") != nullptr ? self.integer("n", 0, kMostPools) : 3;
  const ValueId y = self["cv1"](x);
  const ValueId all = joined_chain(self, {y}, y, std::vector(pools, &self["m"]));
  return with_shortcut(self, x, self["cv2"](all));
}

ValueId chained_pools(Module& self, ValueId x) {
  x = self["cv1"](x);
  return self["cv5"](joined_chain(self, {x}, x, {&self["cv2"], &self["cv3"], &self["cv4"]}));
}

ValueId prototypes(Module& self, ValueId x) {
  return self["cv3"](self["cv2"](self["upsample"](self["cv1"](x))));
}

}  // namespace

const std::vector<Forward>& composite_blocks() {
  static const std::vector<Forward> all = {
      {"A2C2f", area_attention_stage},
      {"ABlock", area_block},
      {"Bottleneck", bottleneck},
      {"BottleneckCSP", bottleneck_csp},
      {"C1", c1},
      {"C2", c2},
      {"C2PSA", partial_attention},
      {"C2f", c2f},
      {"C2fCIB", c2f},
      {"C2fPSA", c2f},
      {"C3", c3},
      {"C3Ghost", c3},
      {"C3SPP", c3},
      {"C3TR", c3},
      {"C3f", c3f},
      {"C3k", c3},
      {"C3k2", c2f},
      {"C3x", c3},
      {"CIB", inverted_block},
      {"CrossConv", bottleneck},
      {"ELAN1", elan},
      {"GhostBottleneck", ghost_bottleneck},
      {"HGBlock", hgnet_block},
      {"PSA", partial_attention},
      {"PSABlock", psa_block},
      {"Proto", prototypes},
      {"Proto26", prototypes},  // Its head joins the levels first.
      {"RepBottleneck", bottleneck},
      {"RepC3", rep_c3},
      {"RepCSP", c3},
      {"RepNCSPELAN4", elan},
      {"ResNetBlock", resnet_block},
      {"ResNetLayer", resnet_layer},
      {"SPP", parallel_pools},
      {"SPPELAN", chained_pools},
      {"SPPF", repeated_pool},
  };
  return all;
}

}  // namespace boxcar::yolo
