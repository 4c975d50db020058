#include <cmath>
#include <numbers>

#include "engine/formats/pytorch/pickled_datum.h"
#include "engine/models/checkpoint/spare_weights.h"
#include "engine/models/families/detr/detr.h"
#include "engine/models/parts/pickled/stock_backbones.h"
#include "engine/models/settings/detr_config.h"

// transformers 4 and 5 nest the same layers differently, so each is known by its own name.

namespace boxcar::detr {
namespace {

void expect_activation(const PickledLayer& layer, const std::string& function) {
  if (function == "relu") return layer.expect({"ReLU"});
  if (function != "gelu") return layer.expect({"SiLU", "SiLUActivation"});
  layer.expect({"GELUActivation", "GELU"});
  if (layer.object().attribute("approximate").text == "tanh") layer.refuse("it is approximate");
}

void expect_attention(const PickledLayer& layer, const Settings& found) {
  layer.expect({"DetrSelfAttention", "DetrCrossAttention", "DetrAttention"});
  const bool encodes = layer.path().starts_with("model.encoder.");
  const Datum* heads = found.find(encodes ? "encoder_attention_heads" : "decoder_attention_heads");
  const double width = layer["q_proj"].attribute("out_features").as_number() / heads->as_number();
  layer.expect_value("head_dim", width);
  layer.expect_value("scaling", 1 / std::sqrt(width));
  layer.expect_value("is_causal", 0);
}

void expect_backbone(const PickledLayer& body, const Settings& found) {
  if (body.is({"ResNetBackbone"})) return expect_stock_transformers_resnet(body, found);
  expect_stock_resnet(body, {false, false, found.find("dilation")->as_bool()});
}

void expect_layer(const PickledLayer& layer, const Settings& found) {
  const std::string_view name = layer.name();
  if (name.ends_with("_proj") || name == "fc1" || name == "fc2" ||
      name == "class_labels_classifier" || layer.path().starts_with("bbox_predictor.layers.")) {
    layer.expect({"Linear"});
  } else if (name.ends_with("layer_norm") || name == "layernorm") {
    layer.expect({"LayerNorm"});
  } else if (name.ends_with("_embeddings")) {
    layer.expect({"Embedding"});
    if (!layer.attribute("max_norm").is_null()) layer.refuse("it has a max_norm");
  } else if (name == "input_projection") {
    layer.expect_conv();
  } else if (name == "activation_fn") {
    expect_activation(layer, found.find("activation_function")->as_string());
  } else if (name.ends_with("_attn")) {
    expect_attention(layer, found);
  } else if (name == "position_embedding") {
    layer.expect({"DetrSinePositionEmbedding", "DetrLearnedPositionEmbedding"});
    layer.expect_value("temperature", 10000);
    layer.expect_value("normalize", 1);
    layer.expect_value("scale", 2 * std::numbers::pi);
  } else if (name == "bbox_predictor") {
    layer.expect({"DetrMLPPredictionHead"});
    layer.expect_value("num_layers", 3);
  } else {
    layer.expect({"DETR's own layer", "DetrForObjectDetection", "DetrModel", "DetrConvModel",
                  "DetrConvEncoder", "DetrTimmConvEncoder", "DetrEncoder", "DetrEncoderLayer",
                  "DetrDecoder", "DetrDecoderLayer", "DetrMLP", "ModuleList"});
  }
}

void expect_usual_epsilons(const PickledLayer& layer) {
  layer.expect_value("eps", 1e-5);
  for (const PickledLayer& child : layer.children()) {
    if (!is_training_state(child.path())) expect_usual_epsilons(child);
  }
}

void expect_layers(const PickledLayer& layer, const Settings& found) {
  if (is_training_state(layer.path())) return;
  if (layer.name() == "model" && layer.path().starts_with("model.backbone.")) {
    return expect_backbone(layer, found);
  }
  expect_layer(layer, found);
  for (const PickledLayer& child : layer.children()) expect_layers(child, found);
}

}  // namespace

void read_pickled(const Pickled& model, TorchFile& file, const Settings& /*given*/,
                  Checkpoint& checkpoint) {
  with_context("the pickled model's config", [&] {
    require(!model.attribute("config").is_none(), "it is missing; save the model's state_dict()");
    const Datum config = to_datum(model.attribute("config"), file);
    if (const std::string type = model_type_of(config, "detr"); type != "detr") {
      fail(Code::kUnsupported, "its model_type is ", quote(type),
           ", whose layers Boxcar cannot check; save it with save_pretrained(folder)");
    }
    read_config(config, checkpoint);
  });
  const PickledLayer layers(model, file, "transformers'");
  expect_layers(layers, checkpoint.settings);
  expect_usual_epsilons(layers);
}

}  // namespace boxcar::detr
