#pragma once

#include <cmath>
#include <memory>
#include <random>
#include <string>
#include <utility>

#include "engine/base/text.h"
#include "server/devices/open_device.h"
#include "server/pipeline/image_model.h"

namespace boxcar {

/// A seeded Faster R-CNN with one residual block, which runs in about a millisecond.
inline NamedTensors tiny_weights() {
  constexpr int64_t kChannels = 16;
  NamedTensors weights;
  std::mt19937 random(1);
  const auto layer = [&](const std::string& name, const Shape& shape, bool bias, float gain = 1) {
    const Tensor weight = weights[name + ".weight"] = Tensor::zeros(shape);
    const auto inputs = static_cast<float>(weight.type.elements()) / shape[0];
    std::normal_distribution<float> normal(0, gain / std::sqrt(inputs));
    for (float& value : weight.values<float>()) value = normal(random);
    if (bias) weights[name + ".bias"] = Tensor::zeros({shape[0]});
  };
  const auto conv_norm = [&](const std::string& prefix, int index, const Shape& shape) {
    layer(cat(prefix, "conv", index), shape, false);
    const std::string norm = cat(prefix, "bn", index);
    const std::vector<float> ones(kChannels, 1);
    weights[norm + ".weight"] = Tensor::floats({kChannels}, ones);
    weights[norm + ".running_var"] = Tensor::floats({kChannels}, ones);
    weights[norm + ".bias"] = Tensor::zeros({kChannels});
    weights[norm + ".running_mean"] = Tensor::zeros({kChannels});
  };
  const Shape square = {kChannels, kChannels, 3, 3};
  conv_norm("backbone.body.", 1, {kChannels, 3, 7, 7});
  conv_norm("backbone.body.layer1.0.", 1, square);
  conv_norm("backbone.body.layer1.0.", 2, square);
  layer("backbone.fpn.inner_blocks.0.0", {kChannels, kChannels, 1, 1}, true);
  layer("backbone.fpn.layer_blocks.0.0", square, true);
  layer("rpn.head.conv.0.0", square, true);
  layer("rpn.head.cls_logits", {3, kChannels, 1, 1}, true);
  layer("rpn.head.bbox_pred", {12, kChannels, 1, 1}, true, 0.1F);
  layer("roi_heads.box_head.fc6", {32, kChannels * 7 * 7}, true);
  layer("roi_heads.box_head.fc7", {32, 32}, true);
  layer("roi_heads.box_predictor.cls_score", {4, 32}, true, 2);
  layer("roi_heads.box_predictor.bbox_pred", {16, 32}, true, 0.1F);
  return weights;
}

inline ModelHandle tiny_model(std::string name = "tiny", Settings settings = {},
                              std::shared_ptr<const Backend> backend = nullptr) {
  const auto set = [&](const char* key, Datum value) {
    settings.set(key, std::move(value), Source::kFound);
  };
  set("min_size", Datum::number(64));
  set("max_size", Datum::number(128));
  set("anchor_sizes", Datum::numbers({16, 32}));
  set("rpn_post_nms_top_n_test", Datum::number(20));
  set("box_score_thresh", Datum::number(0.2));
  set("labels", Datum::strings({"background", "cat", "dog", "bird"}));
  const auto device = open_devices()[0];
  if (!backend) backend = device->backend;
  std::vector<std::unique_ptr<const Detector>> detectors;
  detectors.push_back(std::make_unique<const Detector>(tiny_weights(), std::move(settings),
                                                       std::move(backend), Detector::Options()));
  return std::make_shared<const ImageModel>(std::move(name), 1, std::vector{device},
                                            std::move(detectors));
}

}  // namespace boxcar
