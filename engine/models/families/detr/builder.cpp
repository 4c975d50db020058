#include <array>
#include <utility>

#include "engine/models/families/detr/detr.h"
#include "engine/models/families/network.h"
#include "engine/models/parts/box_head.h"
#include "engine/models/parts/resnet.h"

namespace boxcar::detr {
namespace {

/// The image as a sequence.
struct Memory {
  ValueId tokens;
  ValueId positions;
  ValueId counts;
};

class Transformer {
 public:
  Transformer(Layers& nn, SettingsReader& settings) : nn_(nn), settings_(settings) {
    constexpr std::array kActivations = {Activation::kRelu, Activation::kGelu, Activation::kSilu,
                                         Activation::kSilu};
    activation_ =
        kActivations[settings.choice("activation_function", {"relu", "gelu", "silu", "swish"})];
  }

  ValueId encode(const Memory& memory) {
    const int heads = read_heads("encoder_attention_heads", memory);
    ValueId x = memory.tokens;
    const int layers = nn_.weights.count("model.encoder.layers");
    for (int i = 0; i < layers; ++i) {
      const std::string layer = cat("model.encoder.layers.", i, '.');
      const ValueId placed = nn_.add(layer + "positions", x, memory.positions);
      const ValueId mixed =
          attention(layer + "self_attn", heads, {placed, placed, x, memory.counts});
      x = nn_.layer_norm(layer + "self_attn_layer_norm", nn_.add(layer + "add", mixed, x));
      x = feed_forward(layer, x);
    }
    return x;
  }

  // The queries are the same for every image until they first look at one, so up to there they
  // have a batch of one, and fold into a constant.
  ValueId decode(const Memory& memory) {
    const int heads = read_heads("decoder_attention_heads", memory);
    // transformers feeds each layer the normalised output of the last when this is on.
    const bool norm_each_layer = settings_.flag("auxiliary_loss", false);
    const Tensor table = nn_.weights.take("model.query_position_embeddings.weight", 2);
    const Shape shape = {1, table.dim(0), table.dim(1)};
    const ValueId queries =
        nn_.graph.constant("model.query_position_embeddings.weight", table.reshaped(shape));
    const ValueId keys = nn_.add("model.decoder.positions", memory.tokens, memory.positions);

    ValueId x = nn_.graph.constant("model.decoder.start", Tensor::zeros(shape));
    const int layers = std::max(nn_.weights.count("model.decoder.layers"), 1);
    for (int i = 0; i < layers; ++i) {
      const std::string layer = cat("model.decoder.layers.", i, '.');
      const auto with_queries = [&] {
        return nn_.graph.node(layer + "positions", Add{}, {x, queries});
      };
      const ValueId placed = with_queries();
      ValueId mixed = attention(layer + "self_attn", heads, {placed, placed, x});
      x = nn_.layer_norm(layer + "self_attn_layer_norm", nn_.add(layer + "add", mixed, x));
      mixed = attention(layer + "encoder_attn", heads,
                        {with_queries(), keys, memory.tokens, memory.counts});
      x = nn_.graph.node(layer + "add", Add{.same_shape = i > 0}, {mixed, x});
      x = feed_forward(layer, nn_.layer_norm(layer + "encoder_attn_layer_norm", x));
      if (norm_each_layer) x = nn_.layer_norm("model.decoder.layernorm", x);
    }
    return nn_.layer_norm("model.decoder.layernorm", x);
  }

 private:
  int read_heads(const std::string& key, const Memory& memory) {
    const int64_t channels = nn_.graph.shape(memory.tokens)[2];
    require(channels == 256 || settings_.has(key), "this DETR has ", channels,
            " channels, unlike a stock one; load the folder that has its config.json, or set "
            "encoder_attention_heads and decoder_attention_heads");
    return settings_.integer(key, 8, 1, 1024);
  }

  /// `inputs` are the queries, keys and values before their projections, and any key counts.
  ValueId attention(const std::string& name, int heads, ValueIds inputs) {
    inputs[0] = nn_.linear(name + ".q_proj", inputs[0]);
    inputs[1] = nn_.linear(name + ".k_proj", inputs[1]);
    inputs[2] = nn_.linear(name + ".v_proj", inputs[2]);
    return nn_.linear(name + ".o_proj", nn_.graph.node(name, Attention{heads}, inputs));
  }

  ValueId feed_forward(const std::string& layer, ValueId x) {
    const ValueId hidden =
        nn_.activate(layer + "mlp", nn_.linear(layer + "mlp.fc1", x), activation_);
    x = nn_.add(layer + "add", nn_.linear(layer + "mlp.fc2", hidden), x);
    return nn_.layer_norm(layer + "final_layer_norm", x);
  }

  Layers& nn_;
  SettingsReader& settings_;
  Activation activation_;
};

void read_processor(SettingsReader& settings, InputSpec& input) {
  input.framework = InputSpec::Framework::kTransformers;
  input.do_resize = settings.flag("do_resize", true);
  input.fit_size = settings.size("fit_size");
  input.pad_size = settings.size("pad_size");
  const std::vector<std::string> modes = {"bilinear", "bicubic", "lanczos", "nearest",
                                          "nearest-exact"};
  input.interpolation = modes[settings.choice("interpolation", modes)];
  input.rescale_factor =
      settings.read("rescale_factor", Datum::number(1.0 / 255),
                    [](const Datum& value) { return value.as_number(1e-9, 1e9); });
}

}  // namespace

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  GraphBuilder& graph = nn.graph;
  const std::string body = "model.backbone.model.";
  if (!nn.weights.has_prefix(body + "layer1.0.")) {
    fail(Code::kUnsupported, "this DETR's backbone is not a ResNet, the one kind supported");
  }
  for (const char* sign : {"model.decoder.ref_point_head.", "model.level_embed", "mask_head."}) {
    if (nn.weights.has_prefix(sign)) {
      fail(Code::kUnsupported, "this is a variant of DETR (it has ", sign,
           "*); only transformers' DetrForObjectDetection is supported");
    }
  }
  if (nn.weights.has_prefix("model.encoder.layernorm.")) {
    fail(Code::kUnsupported,
         "this is a Table Transformer (it has model.encoder.layernorm), which has DETR's names for "
         "other layers; export it with `optimum-cli export onnx`, and serve that folder");
  }
  const ResNetOptions options = {
      .dilated = {false, false, settings.flag("dilation", false)},
      .stride_in_layer1 = settings.flag("downsample_in_first_stage", false),
      .stride_in_1x1 = settings.flag("downsample_in_bottleneck", false),
  };
  const Backbone backbone = build_resnet(nn, body, inputs.images, options);
  info.architecture = "detr_" + backbone.name;
  settings.optional("architecture", [&](const Datum& name) {
    return parse_choice(name, {"detr", info.architecture});
  });
  read_processor(settings, info.input);

  const ValueId features = nn.conv("model.input_projection", backbone.stages.back().value);
  ValueIds token_inputs = {features, inputs.images, inputs.sizes};
  if (nn.weights.has_prefix("model.position_embedding.")) {
    token_inputs.push_back(nn.parameter("model.position_embedding.row_embeddings.weight", 2));
    token_inputs.push_back(nn.parameter("model.position_embedding.column_embeddings.weight", 2));
  }
  const ValueIds sequence = graph.nodes("model.position_embedding", ImageTokens{}, token_inputs);
  Memory memory{sequence[0], sequence[1], sequence[2]};
  Transformer transformer(nn, settings);
  memory.tokens = transformer.encode(memory);
  const ValueId x = transformer.decode(memory);

  const ValueId logits = nn.linear("class_labels_classifier", x);
  ValueId boxes = x;
  for (int i = 0; i < 3; ++i) {
    const std::string name = cat("bbox_predictor.layers.", i);
    boxes =
        nn.activate(name, nn.linear(name, boxes), i < 2 ? Activation::kRelu : Activation::kSigmoid);
  }

  const auto queries = static_cast<int>(graph.shape(x)[1]);
  info.score_threshold = settings.fraction("box_score_thresh", 0.5);
  info.max_detections = settings.integer("box_detections_per_img", queries, 1, kMostBoxes);
  info.evaluation_threshold = 0;
  // The last score is for "no object".
  const BoxHead head{.classes = static_cast<int>(graph.shape(logits)[2] - 1),
                     .scores = BoxHead::Scores::kSoftmax,
                     .box_format = BoxFormat::kCxcywh,
                     .normalized_boxes = true,
                     .most = info.max_detections};
  require(head.classes > 0, "class_labels_classifier has no class besides \"no object\"");
  GraphTail tail(graph.graph(), "select");
  return {head.append(tail, {boxes, logits}, inputs.sizes, inputs.thresholds),
          head.classes,
          {{backbone.stages.back().value}}};
}

}  // namespace boxcar::detr
