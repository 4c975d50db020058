// YOLO's blocks in which cells or channels weigh each other.

#include "engine/models/families/yolo/filter.h"
#include "engine/models/parts/map_tokens.h"

namespace boxcar::yolo {
namespace {

/// Attention among the cells of each of `areas` strips. One convolution gives each head's query,
/// key and value in turn. It is cut in three here, so that no map has to be.
ValueId attend_to_cells(Module& self, ValueId x, int64_t key_width, int64_t areas, float scale) {
  const int64_t heads = self.integer("num_heads");
  const int64_t width = self.integer("head_dim");
  Module& block = self["qkv"];
  const Filter all = Filter::of_block(block);
  const auto project = [&](const char* name, int64_t first, int64_t count) {
    return block["act"](all.part(name, 2 * key_width + width, first, count)(x));
  };
  const auto by_head = [&](ValueId map, int64_t columns, const Shape& order) {
    const ValueId cells = self.node(Transpose{{0, 2, 3, 1}}, {map});
    return self.node(Transpose{order}, {self.reshape(cells, {0, areas, -1, heads, columns})});
  };
  const Shape heads_before_cells = {0, 1, 3, 2, 4};
  const ValueId queries = by_head(project("q", 0, key_width), key_width, heads_before_cells);
  const ValueId keys = by_head(project("k", key_width, key_width), key_width, {0, 1, 3, 4, 2});
  const ValueId values = project("v", 2 * key_width, width);
  const ValueId mixed = self.node(ScaledAttention{scale},
                                  {queries, keys, by_head(values, width, heads_before_cells)});
  const ValueId map = self.to_map(self.node(Transpose{heads_before_cells}, {mixed}), values);
  return self["proj"](self.sum(self["pe"](values), map));
}

ValueId attention(Module& self, ValueId x) {
  const float scale = self.number("scale");
  if (!(scale > 0)) self.refuse("has a scale that is not positive");
  return attend_to_cells(self, x, self.integer("key_dim"), 1, scale);
}

ValueId area_attention(Module& self, ValueId x) {
  return attend_to_cells(self, x, self.integer("head_dim"), self.integer("area"), 0);
}

/// nn.MultiheadAttention, on [N, L, C].
ValueId attend_to_tokens(Module& self, const std::array<ValueId, 3>& sources) {
  if (self.kind() != "nn.MultiheadAttention") self.refuse_class();
  const ValueId weights = self.parameter("in_proj_weight", 2);
  const ValueId biases = self.parameter("in_proj_bias", 1);
  const int64_t width = self.nn.graph.shape(weights)[1];
  ValueIds projected;
  projected.reserve(sources.size());
  for (int64_t i = 0; i < 3; ++i) {
    const auto own = [&](ValueId all) { return self.slice(all, 0, i * width, (i + 1) * width); };
    projected.push_back(self.nn.graph.node(cat(self.name(), '.', "qkv"[i]), Linear{},
                                           {sources[i], own(weights), own(biases)}));
  }
  return self["out_proj"](self.node(Attention{self.integer("num_heads")}, projected));
}

ValueId transformer_layer(Module& self, ValueId x) {
  x = self.sum(attend_to_tokens(self["ma"], {self["q"](x), self["k"](x), self["v"](x)}), x);
  return self.sum(self["fc2"](self["fc1"](x)), x);
}

ValueId transformer_block(Module& self, ValueId x) {
  if (self.has("conv")) x = self["conv"](x);
  const ValueId tokens = self.to_tokens(x);
  return self.to_map(self["tr"](self.sum(self["linear"](tokens), tokens)), x);
}

/// A transformer's encoder layer over a map's cells.
ValueId encoder_layer(Module& self, ValueId map) {
  const int64_t channels = self.channels(map);
  if (channels % 4 != 0) self.refuse("has a width that is no multiple of 4");
  self.ignore("dropout");
  const auto with_norm = [&](const char* norm, ValueId x, const auto& layer) {
    return self.flag("normalize_before") ? self.sum(layer(self[norm](x)), x)
                                         : self[norm](self.sum(layer(x), x));
  };
  ValueId x = with_norm("norm1", self.to_tokens(map), [&](ValueId tokens) {
    const ValueId placed =
        self.node(Add{}, {tokens, sine_positions(self.nn, self.name(), map, {})});
    return attend_to_tokens(self["ma"], {placed, placed, tokens});
  });
  x = with_norm("norm2", x, [&](ValueId y) { return self["fc2"](self["act"](self["fc1"](y))); });
  return self.to_map(x, map);
}

ValueId channel_attention(Module& self, ValueId x) {
  return self.node(Mul{}, {x, self["act"](self["fc"](self["pool"](x)))});
}

ValueId spatial_attention(Module& self, ValueId x) {
  const auto over_channels = [&](Reduce::Kind kind) {
    return self.node(Reduce{kind}, {x, self.list({1})});
  };
  const ValueId summary =
      self.concat({over_channels(Reduce::Kind::kMean), over_channels(Reduce::Kind::kMax)});
  return self.node(Mul{}, {x, self["act"](self["cv1"](summary))});
}

ValueId channel_and_spatial_attention(Module& self, ValueId x) {
  return self["spatial_attention"](self["channel_attention"](x));
}

}  // namespace

const std::vector<Forward>& attention_blocks() {
  static const std::vector<Forward> all = {
      {"AAttn", area_attention},
      {"AIFI", encoder_layer},
      {"Attention", attention},
      {"CBAM", channel_and_spatial_attention},
      {"ChannelAttention", channel_attention},
      {"SpatialAttention", spatial_attention},
      {"TransformerBlock", transformer_block},
      {"TransformerLayer", transformer_layer},
  };
  return all;
}

}  // namespace boxcar::yolo
