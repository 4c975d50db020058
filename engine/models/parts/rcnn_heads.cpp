#include "engine/models/parts/rcnn_heads.h"

#include <algorithm>
#include <cmath>

namespace boxcar {
namespace {

/// Two tensors, one after the other along their first axis.
ValueId stacked(Layers& nn, const std::string& first, const std::string& second, int rank) {
  const Tensor a = nn.weights.take(first, rank);
  const Tensor b = nn.weights.take(second, rank);
  Shape shape = a.shape();
  shape[0] *= 4;
  with_context(second, [&] { expect("shape", b.type, shape); });
  shape[0] += a.dim(0);
  const Tensor both(f32(shape));
  float* rest = std::copy_n(a.as<float>(), a.type.elements(), both.as<float>());
  std::copy_n(b.as<float>(), b.type.elements(), rest);
  return nn.graph.constant(first, both);
}

}  // namespace

RpnPredictor::RpnPredictor(Layers& nn, const std::string& prefix, const std::string& logits,
                           const std::string& deltas)
    : graph_(nn.graph),
      name_(cat(prefix, logits, '+', deltas)),
      weight_(stacked(nn, prefix + logits + ".weight", prefix + deltas + ".weight", 4)),
      bias_(stacked(nn, prefix + logits + ".bias", prefix + deltas + ".bias", 1)) {}

ValueId RpnPredictor::operator()(ValueId features) const {
  const auto pad = static_cast<int>(graph_.shape(weight_)[2] / 2);
  return graph_.node(name_, Conv{.window = {.pad = pad}}, {features, weight_, bias_});
}

int pooled_size(const Weights& weights, const std::string& linear, int64_t channels) {
  const int64_t inputs = weights.shape(linear + ".weight", 2)[1];
  const auto size =
      std::lround(std::sqrt(static_cast<double>(inputs) / static_cast<double>(channels)));
  require(size * size * channels == inputs, linear, " takes ", inputs,
          " values, which is no square of ", channels,
          " channels; only square pooling is supported");
  return static_cast<int>(size);
}

RoiAlign read_roi_align(SettingsReader& settings, const std::vector<FeatureMap>& levels, int size,
                        const std::string& prefix) {
  RoiAlign op{
      .size = size,
      .sampling_ratio = std::max(0, settings.integer(prefix + "sampling_ratio", 2, -1, 32)),
      .canonical_scale =
          static_cast<float>(settings.integer(prefix + "canonical_scale", 224, 1, kLongestSide)),
      .canonical_level = settings.integer(prefix + "canonical_level", 4, 0, 16),
  };
  for (const FeatureMap& level : levels) op.scales.push_back(1 / static_cast<float>(level.stride));
  return op;
}

int read_most_detections(SettingsReader& settings, bool has_details,
                         std::vector<std::string>& warnings) {
  // The other heads reserve about a megabyte for each row, used or not.
  constexpr int kMostWithDetails = 1000;
  const int most = settings.integer("box_detections_per_img", 100, 1, kMostBoxes);
  if (most < kMostBoxes || !has_details) return most;
  warnings.push_back(cat("a model with masks or keypoints needs a limit on its detections, and ",
                         kMostWithDetails, " was taken; for another, set box_detections_per_img"));
  return kMostWithDetails;
}

ValueId region_linears(Layers& nn, const std::vector<std::string>& linears, ValueId regions) {
  ValueId x = regions;
  if (!linears.empty()) {
    // The first linear layer is a convolution whose kernel covers the region. Said that way, the
    // regions need no flattening, whatever their layout.
    const std::string& first = linears[0];
    const Tensor weight = nn.weights.take(first + ".weight", 2);
    Shape filter = nn.graph.shape(x);
    filter[0] = weight.dim(0);
    x = nn.graph.node(first, Conv{},
                      {x, nn.graph.constant(first + ".weight", weight.reshaped(filter)),
                       nn.parameter(first + ".bias", 1)});
    x = nn.activate(first, x);
  }
  x = nn.graph.node("roi_heads.box_head.flatten", Flatten{}, {x});
  for (size_t i = 1; i < linears.size(); ++i) x = nn.activate(linears[i], nn.linear(linears[i], x));
  return x;
}

}  // namespace boxcar
