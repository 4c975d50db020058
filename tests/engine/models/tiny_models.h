#pragma once

#include "engine/base/text.h"
#include "tests/support/random.h"

namespace boxcar {

/// State dicts of detectors small enough for the reference backend and the sanitizers.
class TinyModels {
 public:
  static NamedTensors faster_rcnn(int64_t anchors = 3, int64_t classes = 4) {
    TinyModels m;
    m.resnet("backbone.body.");
    for (int i = 0; i < 4; ++i) {
      m.layer(cat("backbone.fpn.inner_blocks.", i, ".0"), {16, 16 * (i + 1), 1, 1});
      m.layer(cat("backbone.fpn.layer_blocks.", i, ".0"), {16, 16, 3, 3});
    }
    m.layer("rpn.head.conv.0.0", {16, 16, 3, 3});
    m.layer("rpn.head.cls_logits", {anchors, 16, 1, 1});
    m.layer("rpn.head.bbox_pred", {4 * anchors, 16, 1, 1}, 0.2F);
    m.layer("roi_heads.box_head.fc6", {24, 16 * 7 * 7});
    m.layer("roi_heads.box_head.fc7", {24, 24});
    m.layer("roi_heads.box_predictor.cls_score", {classes, 24}, 2);
    m.layer("roi_heads.box_predictor.bbox_pred", {4 * classes, 24});
    return m.weights_;
  }

  static NamedTensors detectron2() {
    TinyModels m;
    const auto conv = [&](const std::string& name, const Shape& shape) {
      m.conv_norm("backbone.bottom_up." + name, "backbone.bottom_up." + name + ".norm", shape);
    };
    conv("stem.conv1", {16, 3, 7, 7});
    for (int64_t i = 1; i <= 4; ++i) {
      const int64_t from = 16 * std::max<int64_t>(i - 1, 1);
      conv(cat("res", i + 1, ".0.conv1"), {16 * i, from, 3, 3});
      conv(cat("res", i + 1, ".0.conv2"), {16 * i, 16 * i, 3, 3});
      if (i > 1) conv(cat("res", i + 1, ".0.shortcut"), {16 * i, from, 1, 1});
      m.layer(cat("backbone.fpn_lateral", i + 1), {16, 16 * i, 1, 1});
      m.layer(cat("backbone.fpn_output", i + 1), {16, 16, 3, 3});
    }
    m.layer("proposal_generator.rpn_head.conv", {16, 16, 3, 3});
    m.layer("proposal_generator.rpn_head.objectness_logits", {3, 16, 1, 1});
    m.layer("proposal_generator.rpn_head.anchor_deltas", {12, 16, 1, 1}, 0.2F);
    m.layer("roi_heads.box_head.fc1", {24, 16 * 7 * 7});
    m.layer("roi_heads.box_head.fc2", {24, 24});
    m.layer("roi_heads.box_predictor.cls_score", {4, 24}, 2);
    m.layer("roi_heads.box_predictor.bbox_pred", {12, 24});
    return m.weights_;
  }

  static NamedTensors detr() {
    TinyModels m;
    m.resnet("model.backbone.model.");
    m.layer("model.input_projection", {32, 64, 1, 1});
    m.weights_["model.query_position_embeddings.weight"] = m.random_.uniform({12, 32}, -3, 3);
    for (const char* layer :
         {"model.encoder.layers.0.", "model.decoder.layers.0.", "model.decoder.layers.1."}) {
      m.attention(cat(layer, "self_attn"));
      if (std::string_view(layer).starts_with("model.decoder"))
        m.attention(cat(layer, "encoder_attn"));
      m.layer(cat(layer, "mlp.fc1"), {40, 32});
      m.layer(cat(layer, "mlp.fc2"), {32, 40});
      m.norm(cat(layer, "final_layer_norm"), 32, false);
    }
    m.norm("model.decoder.layernorm", 32, false);
    m.layer("class_labels_classifier", {6, 32}, 2);
    for (int i = 0; i < 3; ++i) m.layer(cat("bbox_predictor.layers.", i), {i < 2 ? 32 : 4, 32});
    return m.weights_;
  }

 private:
  void layer(const std::string& name, const Shape& shape, float gain = 1) {
    weights_[name + ".weight"] = random_.weight(shape, gain);
    weights_[name + ".bias"] = random_.uniform({shape[0]}, -0.1F, 0.1F);
  }
  void norm(const std::string& name, int64_t channels, bool running = true) {
    weights_[name + ".weight"] = random_.uniform({channels}, 0.5F, 1.5F);
    weights_[name + ".bias"] = random_.uniform({channels}, -0.1F, 0.1F);
    if (!running) return;
    weights_[name + ".running_mean"] = random_.uniform({channels}, -0.1F, 0.1F);
    weights_[name + ".running_var"] = random_.uniform({channels}, 0.5F, 1.5F);
  }
  void conv_norm(const std::string& conv, const std::string& bn, const Shape& shape) {
    weights_[conv + ".weight"] = random_.weight(shape);
    norm(bn, shape[0]);
  }
  void attention(const std::string& name) {
    for (const char* part : {".q_proj", ".k_proj", ".v_proj", ".o_proj"})
      layer(name + part, {32, 32});
    norm(name + "_layer_norm", 32, false);
  }
  void resnet(const std::string& prefix) {
    conv_norm(prefix + "conv1", prefix + "bn1", {16, 3, 7, 7});
    for (int64_t i = 1; i <= 4; ++i) {
      const std::string block = cat(prefix, "layer", i, ".0.");
      const int64_t from = 16 * std::max<int64_t>(i - 1, 1);
      conv_norm(block + "conv1", block + "bn1", {16 * i, from, 3, 3});
      conv_norm(block + "conv2", block + "bn2", {16 * i, 16 * i, 3, 3});
      if (i > 1) conv_norm(block + "downsample.0", block + "downsample.1", {16 * i, from, 1, 1});
    }
  }

  Random random_;
  NamedTensors weights_;
};

}  // namespace boxcar
