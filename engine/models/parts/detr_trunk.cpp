#include "engine/models/parts/detr_trunk.h"

#include <utility>

#include "engine/models/parts/graph_tail.h"
#include "engine/models/parts/query_detector.h"
#include "engine/models/parts/resnet.h"

namespace boxcar {

std::string detr_weight_name(std::string name) {
  // transformers 4, which is also what the hub has.
  name = replaced(std::move(name), "backbone.conv_encoder.", "backbone.");
  name = replaced(std::move(name), "backbone.position_embedding.", "position_embedding.");
  name = replaced(std::move(name), ".out_proj.", ".o_proj.");
  if (name.find(".mlp.") == std::string::npos) name = replaced(std::move(name), ".fc", ".mlp.fc");

  // transformers' own ResNet, which counts from 0 where timm's counts from 1.
  name = replaced(std::move(name), "embedder.embedder.convolution", "conv1");
  name = replaced(std::move(name), "embedder.embedder.normalization", "bn1");
  if (name.find("encoder.stages.") == std::string::npos) return name;
  name = replaced(std::move(name), "shortcut.convolution", "downsample.0");
  name = replaced(std::move(name), "shortcut.normalization", "downsample.1");
  for (int i = 0; i < 4; ++i) {
    name = replaced(std::move(name), cat("encoder.stages.", i, ".layers"), cat("layer", i + 1));
    name = replaced(std::move(name), cat(".layer.", i, ".convolution"), cat(".conv", i + 1));
    name = replaced(std::move(name), cat(".layer.", i, ".normalization"), cat(".bn", i + 1));
  }
  return name;
}

SettingKeys with_detr_keys(SettingKeys own) {
  own.insert(own.end(),
             {"encoder_attention_heads", "decoder_attention_heads", "activation_function",
              "dilation", "downsample_in_first_stage", "downsample_in_bottleneck"});
  return with_processor_keys(std::move(own));
}

Backbone build_detr_backbone(Layers& nn, SettingsReader& settings, ValueId images) {
  const std::string body = "model.backbone.model.";
  if (!nn.weights.has_prefix(body + "layer1.0.")) {
    fail(Code::kUnsupported,
         "this DETR's backbone is not a ResNet, the one kind supported; export the model to ONNX "
         "(docs/onnx.md)");
  }
  const ResNetOptions options = {
      .dilated = {false, false, settings.flag("dilation", false)},
      .stride_in_layer1 = settings.flag("downsample_in_first_stage", false),
      .stride_in_1x1 = settings.flag("downsample_in_bottleneck", false),
  };
  return build_resnet(nn, body, images, options);
}

int read_heads(SettingsReader& settings, const std::string& key, int64_t channels) {
  require(channels == 256 || settings.has(key), "this DETR has ", channels,
          " channels, unlike a stock one; load the folder that has its config.json, or set "
          "encoder_attention_heads and decoder_attention_heads");
  const int heads = settings.integer(key, 8, 1, 1024);
  require(channels % heads == 0, key, ": the weights' ", channels, " channels do not make ", heads,
          " heads; give the count that the model was trained with");
  return heads;
}

DetrMemory encode_image(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                        ValueId map, const FeedForward& block) {
  ValueIds operands = {nn.conv("model.input_projection", map), inputs.images, inputs.sizes};
  if (nn.weights.has_prefix("model.position_embedding.")) {
    operands.push_back(nn.parameter("model.position_embedding.row_embeddings.weight", 2));
    operands.push_back(nn.parameter("model.position_embedding.column_embeddings.weight", 2));
  }
  const ValueIds sequence = nn.graph.nodes("model.position_embedding", ImageTokens{}, operands);
  DetrMemory memory{sequence[0], sequence[1], sequence[2]};

  const EncoderLayer options = {
      .heads = read_heads(settings, "encoder_attention_heads", nn.graph.shape(memory.tokens)[2]),
      .feed_forward = block};
  const int layers = nn.weights.count("model.encoder.layers");
  for (int i = 0; i < layers; ++i) {
    memory.tokens = encoder_layer(nn, cat("model.encoder.layers.", i, '.'), memory.tokens, options,
                                  memory.positions, memory.counts);
  }
  if (block.norm_before) memory.tokens = nn.layer_norm("model.encoder.layernorm", memory.tokens);
  return memory;
}

ValueId embedding_table(Layers& nn, const std::string& name) {
  const Tensor table = nn.weights.take(name + ".weight", 2);
  return nn.graph.constant(name + ".weight", table.reshaped({1, table.dim(0), table.dim(1)}));
}

ValueId as_boxes(Layers& nn, const std::string& name, ValueId points) {
  GraphTail tail(nn.graph.graph(), name);
  return nn.graph.node(name, Pad{}, {points, tail.list({0, 2}), tail.scalar(0.5F), tail.list({2})});
}

}  // namespace boxcar
