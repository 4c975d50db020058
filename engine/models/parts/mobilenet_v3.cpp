#include "engine/models/parts/mobilenet_v3.h"

#include "engine/models/parts/mobilenet_v3_blocks.h"

namespace boxcar {
namespace {

using namespace mobilenet_v3;

ValueId squeeze_excite(Layers& nn, const std::string& name, ValueId x) {
  ValueId gate = nn.graph.node(name + ".avgpool", GlobalAveragePool{}, {x});
  gate = nn.activate(name, nn.conv(name + ".fc1", gate));
  gate = nn.activate(name, nn.conv(name + ".fc2", gate), Activation::kHardSigmoid);
  return nn.graph.node(name + ".scale", Mul{}, {x, gate});
}

ValueId inverted_residual(Layers& nn, const std::string& name, int block, ValueId input,
                          ValueIds* expansions) {
  const auto activation =
      block >= kFirstHardSwishBlock ? Activation::kHardSwish : Activation::kRelu;
  int part = 0;
  const auto next = [&] { return cat(name, ".block.", part++); };

  ValueId x = input;
  if (block > 1) x = nn.conv_norm(next(), x, activation);
  if (expansions != nullptr) expansions->push_back(x);
  x = nn.conv_norm(next(), x, activation, {.stride = stride_of(block)});
  if (has_squeeze_excite(block)) x = squeeze_excite(nn, next(), x);
  x = nn.conv_norm(next(), x, Activation::kNone);
  const bool same = stride_of(block) == 1 && nn.graph.shape(x)[1] == nn.graph.shape(input)[1];
  return same ? nn.add(name + ".add", x, input) : x;
}

}  // namespace

Backbone build_mobilenet_v3(Layers& nn, const std::string& prefix, ValueId images,
                            ValueIds* expansions) {
  if (nn.weights.has_prefix(prefix + "1.block.1.fc1.")) {
    fail(Code::kUnsupported, "the backbone is not mobilenet_v3_large, the one MobileNet supported");
  }
  const int modules = nn.weights.count(prefix.substr(0, prefix.size() - 1));
  FeatureMap map{nn.conv_norm(prefix + "0", images, Activation::kHardSwish, {.stride = 2}), 2};
  Backbone backbone{"mobilenet_v3_large", {map}};
  for (int block = 1; block <= kBlocks && block < modules; ++block) {
    map = {inverted_residual(nn, cat(prefix, block), block, map.value, expansions),
           map.stride * stride_of(block)};
    if (stride_of(block) == 2) backbone.stages.push_back(map);
  }
  if (modules > kBlocks + 1) {
    map.value = nn.conv_norm(cat(prefix, kBlocks + 1), map.value, Activation::kHardSwish);
    backbone.stages.push_back(map);
  }
  return backbone;
}

}  // namespace boxcar
