#include "engine/models/families/rf_detr/settings.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/models/families/rf_detr/rf_detr.h"
#include "engine/models/parts/query_detector.h"
#include "engine/models/settings/coco_labels.h"

namespace boxcar::rf_detr {
namespace {

constexpr const char* kOwnRecord = "; use the settings that the model was trained with";
constexpr int kDinov2HeadWidth = 64;

/// What the weights' shapes show.
struct Shapes {
  int64_t patch;
  int64_t encoder_width;
  int64_t decoder_width;
  int layers;

  bool operator==(const Shapes&) const = default;
};

struct StockSize {
  const char* architecture;
  Shapes shapes;
  int resolution;
};

constexpr std::array<StockSize, 6> kStockSizes = {{
    {"rf_detr_nano", {16, 384, 256, 2}, 384},
    {"rf_detr_small", {16, 384, 256, 3}, 512},
    {"rf_detr_medium", {16, 384, 256, 4}, 576},
    {"rf_detr_large", {16, 384, 256, 4}, 704},
    {"rf_detr_base", {14, 384, 256, 3}, 560},
    {"rf_detr_large_deprecated", {14, 768, 384, 3}, 560},
}};

void refuse_relatives(const Weights& weights) {
  const auto refuse = [&](const char* sign, const char* what) {
    if (!weights.has_prefix(sign)) return;
    fail(Code::kUnsupported, "this is ", what, " (it has ", sign,
         "), which Boxcar does not build; export it to ONNX for its boxes (docs/onnx.md)");
  };
  refuse("segmentation_head", "an RF-DETR segmentation model");
  refuse("keypoint_embed", "an RF-DETR keypoint model");
  refuse("backbone.0.cross_attn_projector", "an RF-DETR with dual_projector");
  refuse("transformer.register_tokens", "an RF-DETR with num_decoder_registers");
  refuse("transformer.decoder.bbox_embed", "an RF-DETR without lite_refpoint_refine");
  if (!weights.has(cat(kEncoder, "encoder.layer.0.layer_scale1.lambda1"))) {
    fail(Code::kUnsupported,
         "this model has RF-DETR's projector, but its backbone is not a DINOv2, the one kind "
         "supported; export it to ONNX (docs/onnx.md)");
  }
}

/// Gives a stock size's defaults to the settings, and returns its name.
std::string recognise_size(const Weights& weights, const Shapes& shapes, SettingsReader& settings) {
  // With patches of 16, the package sizes the position embeddings by the resolution.
  const bool is_newer = shapes.patch == 16;
  const int64_t cells = weights.shape(cat(kEncoder, "embeddings.position_embeddings"), 3)[1] - 1;
  const double shown = std::round(std::sqrt(static_cast<double>(cells))) * 16;

  // Medium and Large are one network at two resolutions, so the nearer one gives the name.
  const StockSize* stock = nullptr;
  std::vector<std::string> names = {"rf_detr"};
  for (const StockSize& size : kStockSizes) {
    if (size.shapes != shapes) continue;
    names.emplace_back(size.architecture);
    if (stock == nullptr || std::abs(size.resolution - shown) < std::abs(stock->resolution - shown))
      stock = &size;
  }
  check_architecture(settings, names);
  if (stock == nullptr) {
    std::vector<std::string> missing = {"fixed_size", "num_windows", "out_feature_indexes",
                                        "sa_nheads", "ca_nheads"};
    std::erase_if(missing, [&](const std::string& key) { return settings.has(key); });
    require(missing.empty(), "this RF-DETR, with patches of ", shapes.patch, ", widths of ",
            shapes.encoder_width, " and ", shapes.decoder_width, ", and ", shapes.layers,
            " decoder layers, is none of the stock sizes; load the checkpoint that training wrote, "
            "or set ",
            join(missing));
    return "rf_detr";
  }
  const double side = is_newer ? shown : stock->resolution;
  const auto width = static_cast<double>(shapes.decoder_width);
  settings.fall_back("fixed_size", Datum::numbers({side, side}));
  settings.fall_back("num_windows", Datum::number(is_newer ? 2 : 4));
  settings.fall_back("out_feature_indexes",
                     is_newer ? Datum::numbers({3, 6, 9, 12}) : Datum::numbers({2, 5, 8, 11}));
  settings.fall_back("sa_nheads", Datum::number(width / 32));
  settings.fall_back("ca_nheads", Datum::number(width / 16));
  return stock->architecture;
}

int read_heads(SettingsReader& settings, const std::string& key, int64_t channels) {
  const auto usual = static_cast<int>(std::max<int64_t>(channels / kDinov2HeadWidth, 1));
  const int heads = settings.integer(key, usual, 1, 1024);
  require(channels % heads == 0, key, ": ", heads, " does not divide the weights' ", channels,
          " channels", kOwnRecord);
  return heads;
}

std::vector<int> read_stages(SettingsReader& settings, int layers) {
  return settings.read("out_feature_indexes", {}, [&](const Datum& value) {
    std::vector<int> stages;
    stages.reserve(value.as_list().size());
    for (const Datum& item : value.as_list()) {
      const auto stage = static_cast<int>(item.as_int(0, 1024));
      require(stage <= layers, "the backbone has ", layers, " layers, not ", stage, kOwnRecord);
      require(stages.empty() || stage > stages.back(), "expected rising numbers");
      stages.push_back(stage);
    }
    require(!stages.empty(), "expected at least one number");
    return stages;
  });
}

/// Both implementations stretch floats to one size, and pad nothing.
Size read_input_size(SettingsReader& settings, const Options& options, int64_t patch,
                     InputSpec& input) {
  read_processor(settings, Processor::kRfDetr, input);
  input.antialiases_floats = settings.flag("antialias", false);
  input.clips_boxes = !options.as_transformers;
  const Size size = settings.size("fixed_size").value_or(Size());
  require(input.do_resize && !input.fit_size && input.pad_size.value_or(size) == size,
          "RF-DETR takes images of its fixed_size alone; remove do_resize, fit_size and pad_size");
  const int64_t block = patch * options.encoder.windows;
  require(size.height % block == 0 && size.width % block == 0, "fixed_size: ", size.width, 'x',
          size.height, " does not divide into ", options.encoder.windows,
          " windows a side with patches of ", patch, "; give multiples of ", block);
  require(!options.as_transformers || options.encoder.windows == 1 || size.height == size.width,
          "fixed_size: transformers mixes up RF-DETR's windows unless the image is square; give "
          "a square size, or set implementation=rfdetr");
  return size;
}

}  // namespace

Options read_options(const Weights& weights, SettingsReader& settings, DetectorInfo& info) {
  refuse_relatives(weights);
  const Shape filter =
      weights.shape(cat(kEncoder, "embeddings.patch_embeddings.projection.weight"), 4);
  const Shape queries = weights.shape("query_feat.weight", 2);
  const Shapes shapes = {filter[2], filter[0], queries[1],
                         weights.count("transformer.decoder.layers")};
  Options options;
  options.as_transformers = settings.choice("implementation", {"rfdetr", "transformers"}) == 1;
  require(!options.as_transformers || settings.has("fixed_size") || !settings.has("min_size"),
          "RF-DETR takes images of one size, but its processor's `size` has no height and width; "
          "give those, or set fixed_size");
  info.architecture = recognise_size(weights, shapes, settings);

  options.encoder = {
      .layer = {.heads = read_heads(settings, "num_attention_heads", shapes.encoder_width),
                .layer_scale = true},
      .windows = settings.integer("num_windows", 1, 1, 64),
      .stages = read_stages(settings, weights.count(cat(kEncoder, "encoder.layer"))),
  };
  options.size = read_input_size(settings, options, shapes.patch, info.input);
  options.projector_epsilon = settings.fraction("layer_norm_eps", 1e-6);
  options.self_heads = read_heads(settings, "sa_nheads", shapes.decoder_width);
  options.cross_heads = read_heads(settings, "ca_nheads", shapes.decoder_width);

  SettingsReader shown = settings.with_defaults(Source::kFound);
  options.layers = shown.integer("dec_layers", shapes.layers, 1, 1024);
  require(options.layers == shapes.layers, "dec_layers: the weights have ", shapes.layers,
          kOwnRecord);
  // Training has several groups of queries, each with its own layers to choose cells.
  const int groups = std::max(weights.count("transformer.enc_output"), 1);
  const auto trained = static_cast<int>(std::min<int64_t>(queries[0] / groups, kMostBoxes));
  options.queries = shown.integer("num_queries", trained, 1, kMostBoxes);
  require(options.queries <= trained, "num_queries: the weights have ", trained, kOwnRecord);

  // The published files name no classes, and the package takes them for COCO's.
  if (weights.shape("class_embed.bias", 1)[0] == std::ssize(coco_labels())) {
    settings.fall_back("labels", Datum::string("coco"));
  }
  return options;
}

}  // namespace boxcar::rf_detr
