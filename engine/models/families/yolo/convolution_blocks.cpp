// YOLO's blocks that are one convolution, or a few in a row. A fused model has lost its batch norms
// and its parallel branches, so each block looks at what is there.

#include "engine/models/families/yolo/filter.h"

namespace boxcar::yolo {
namespace {

ValueId conv(Module& self, ValueId x) {
  const bool folds = !self.has("bn") || is_batch_norm(self["bn"]);
  return self["act"](folds ? Filter::of_block(self)(x) : self["bn"](self["conv"](x)));
}

ValueId conv_with_pointwise_branch(Module& self, ValueId x) {
  Filter filter(self["conv"]);
  if (self.has("cv2")) filter.add(Filter(self["cv2"]));
  if (self.has("bn")) filter.normalize(self["bn"]);
  return self["act"](filter(x));
}

ValueId conv_transpose(Module& self, ValueId x) {
  x = self["conv_transpose"](x);
  return self["act"](self.has("bn") ? self["bn"](x) : x);
}

/// A branch that is merged into another before the activation that they share.
Filter linear_branch(Module& block) {
  if (block["act"].kind() != "nn.Identity") block.refuse("has an activation of its own");
  return Filter::of_block(block);
}

ValueId rep_conv(Module& self, ValueId x) {
  if (self.has("conv")) return self["act"](self["conv"](x));
  Filter filter = linear_branch(self["conv1"]);
  filter.add(linear_branch(self["conv2"]));
  if (self.has("bn")) {
    Filter shortcut = filter.identity();
    shortcut.normalize(self["bn"]);
    filter.add(shortcut);
  }
  return self["act"](filter(x));
}

ValueId rep_depthwise(Module& self, ValueId x) {
  if (!self.has("conv1")) return self["act"](self["conv"](x));
  Filter filter = linear_branch(self["conv"]);
  filter.add(linear_branch(self["conv1"]));
  return self["act"](filter(x));
}

ValueId light_conv(Module& self, ValueId x) { return self["conv2"](self["conv1"](x)); }

ValueId ghost_conv(Module& self, ValueId x) {
  x = self["cv1"](x);
  return self.concat({x, self["cv2"](x)});
}

ValueId mixed_conv(Module& self, ValueId x) {
  ValueIds branches;
  for (Module* branch : self["m"].children()) branches.push_back((*branch)(x));
  return self["act"](self["bn"](self.concat(branches)));
}

/// The four pixels of each square become channels, column by column.
ValueId focus(Module& self, ValueId x) {
  ValueIds phases;
  phases.reserve(4);
  for (int64_t phase = 0; phase < 4; ++phase) {
    phases.push_back(
        self.node(Slice{}, {x, self.list({phase % 2, phase / 2}), self.list({INT64_MAX, INT64_MAX}),
                            self.list({2, 3}), self.list({2, 2})}));
  }
  return self["conv"](self.concat(phases));
}

ValueId two_in_a_row(Module& self, ValueId x) { return self["cv2"](self["cv1"](x)); }

/// The mean of each two by two cells, which leaves a row and a column fewer.
ValueId blurred(Module& self, ValueId x) {
  return self.node(Pool{.kind = Pool::Kind::kMean, .axes = {{{.kernel = 2}, {.kernel = 2}}}}, {x});
}

ValueId blur_and_conv(Module& self, ValueId x) { return self["cv1"](blurred(self, x)); }

ValueId blur_and_halve(Module& self, ValueId x) {
  const int64_t half = (self.channels(x) + 1) / 2;
  x = blurred(self, x);
  const ValueId strided = self["cv1"](self.slice(x, 1, 0, half));
  const ValueId pooled =
      self.node(MaxPool{3, {.stride = 2, .pad = 1}}, {self.slice(x, 1, half, INT64_MAX)});
  return self.concat({strided, self["cv2"](pooled)});
}

ValueId hgnet_stem(Module& self, ValueId x) {
  const auto padded = [&](ValueId map) {
    return self.node(Pad{}, {map, self.list({0, 0, 1, 1}), self.list({}), self.list({2, 3})});
  };
  x = padded(self["stem1"](x));
  const ValueId convolved = self["stem2b"](padded(self["stem2a"](x)));
  return self["stem4"](self["stem3"](self.concat({self["pool"](x), convolved})));
}

}  // namespace

const std::vector<Forward>& convolution_blocks() {
  static const std::vector<Forward> all = {
      {"Conv", conv},
      {"DWConv", conv},
      {"AConv", blur_and_conv},
      {"ADown", blur_and_halve},
      {"Conv2", conv_with_pointwise_branch},
      {"ConvTranspose", conv_transpose},
      {"Focus", focus},
      {"GhostConv", ghost_conv},
      {"HGStem", hgnet_stem},
      {"LightConv", light_conv},
      {"MixConv2d", mixed_conv},
      {"RepConv", rep_conv},
      {"RepVGGDW", rep_depthwise},
      {"SCDown", two_in_a_row},
  };
  return all;
}

}  // namespace boxcar::yolo
