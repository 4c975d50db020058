#include "engine/models/families/rf_detr/projector.h"

#include "engine/models/parts/transformer.h"

namespace boxcar::rf_detr {
namespace {

constexpr float kLastEpsilon = 1e-6F;

/// Over each cell's channels. Maps are channels-last, so the transposes move nothing.
ValueId channel_norm(Layers& nn, const std::string& name, ValueId x, float epsilon,
                     Activation activation) {
  x = layer_norm(nn, name, nn.graph.node(name, Transpose{{0, 2, 3, 1}}, {x}), epsilon);
  return nn.graph.node(name, Transpose{{0, 3, 1, 2}}, {nn.activate(name, x, activation)});
}

class Projector {
 public:
  Projector(Layers& nn, float epsilon) : nn_(nn), epsilon_(epsilon) {}

  ValueId level(int index, const ValueIds& maps) {
    ValueIds resampled;
    resampled.reserve(maps.size());
    for (size_t i = 0; i < maps.size(); ++i) {
      const std::string name = cat("backbone.0.projector.stages_sampling.", index, '.', i, ".0");
      resampled.push_back(resample(name, maps[i]));
    }
    const std::string stage = cat("backbone.0.projector.stages.", index);
    const ValueId x = c2f(stage + ".0", nn_.graph.node(stage, Concat{1}, resampled));
    return channel_norm(nn_, stage + ".1", x, kLastEpsilon, Activation::kNone);
  }

 private:
  /// P3 doubles the map's size, P5 halves it, and P4 has no weights.
  ValueId resample(const std::string& name, ValueId x) {
    if (nn_.weights.has(name + ".weight")) return nn_.conv_transpose(name, x, {.stride = 2});
    return nn_.weights.has_prefix(name + ".conv.") ? conv_norm(name, x, 2, Activation::kRelu) : x;
  }

  ValueId conv_norm(const std::string& name, ValueId x, int stride = 1,
                    Activation activation = Activation::kSilu) {
    x = nn_.conv(name + ".conv", x, {.stride = stride, .before_norm = true});
    const std::string norm = name + ".bn";
    return nn_.weights.has(norm + ".running_var")
               ? nn_.activate(name, nn_.batch_norm(norm, x), activation)
               : channel_norm(nn_, norm, x, epsilon_, activation);
  }

  ValueId c2f(const std::string& name, ValueId x) {
    const int64_t taken = nn_.weights.shape(name + ".cv1.conv.weight", 4)[1];
    require(taken == nn_.graph.shape(x)[1], "out_feature_indexes: its maps have ",
            nn_.graph.shape(x)[1], " channels in all, but the projector takes ", taken,
            "; use the settings that the model was trained with");
    const int blocks = nn_.weights.count(name + ".m");
    ValueIds parts = {conv_norm(name + ".cv1", x)};
    parts.reserve(1 + blocks);
    const int64_t channels = nn_.graph.shape(parts[0])[1];
    const auto list = [&](const Shape& values) {
      return nn_.graph.constant(name, Tensor::list(values));
    };
    x = nn_.graph.node(name, Slice{},
                       {parts[0], list({channels / 2}), list({channels}), list({1}), list({})});
    for (int i = 0; i < blocks; ++i) {
      const std::string block = cat(name, ".m.", i);
      x = parts.emplace_back(conv_norm(block + ".cv2", conv_norm(block + ".cv1", x)));
    }
    return conv_norm(name + ".cv2", nn_.graph.node(name, Concat{1}, parts));
  }

  Layers& nn_;
  float epsilon_;
};

}  // namespace

ValueIds project(Layers& nn, const ValueIds& maps, float epsilon) {
  Projector projector(nn, epsilon);
  ValueIds levels(std::max(nn.weights.count("backbone.0.projector.stages"), 1));
  for (size_t i = 0; i < levels.size(); ++i) levels[i] = projector.level(static_cast<int>(i), maps);
  return levels;
}

}  // namespace boxcar::rf_detr
