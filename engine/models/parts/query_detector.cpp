#include "engine/models/parts/query_detector.h"

#include "engine/models/parts/box_head.h"

namespace boxcar {

SettingKeys with_processor_keys(SettingKeys own) {
  own.insert(own.end(), {"do_resize", "fit_size", "pad_size", "interpolation", "rescale_factor"});
  return own;
}

void read_processor(SettingsReader& settings, Processor processor, InputSpec& input) {
  input.framework = InputSpec::Framework::kTransformers;
  input.whole_patches = processor == Processor::kYolos;
  input.resizes_floats = processor == Processor::kRfDetr;
  input.do_resize = settings.flag("do_resize", true);
  input.fit_size = settings.size("fit_size");
  input.pad_size = settings.size("pad_size");
  if (processor == Processor::kRtDetr) {
    if (input.do_resize && !input.fit_size && !settings.has("min_size") &&
        !settings.has("max_size")) {
      settings.fall_back("fixed_size", Datum::numbers({640, 640}));
    }
    settings.fall_back("image_mean", Datum::numbers({0, 0, 0}));
    settings.fall_back("image_std", Datum::numbers({1, 1, 1}));
  }
  const std::vector<std::string> modes = {"bilinear",      "bicubic",       "lanczos",
                                          "nearest",       "nearest-exact", "pillow-bilinear",
                                          "pillow-bicubic"};
  input.interpolation = modes[settings.choice("interpolation", modes)];
  // The authors' pipelines that resize with Pillow do so on bytes.
  if (input.interpolation.starts_with("pillow")) input.resizes_floats = false;
  require(!input.resizes_floats || input.interpolation != "lanczos",
          "interpolation: lanczos needs antialiasing, which RF-DETR's processor does not do; use "
          "bilinear or bicubic");
  input.rescale_factor =
      settings.read("rescale_factor", Datum::number(1.0 / 255),
                    [](const Datum& value) { return value.as_number(1e-9, 1e9); });
}

Network select_queries(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                       DetectorInfo& info, ValueId logits, ValueId boxes,
                       const QueryEnding& ending) {
  const Shape shape = nn.graph.shape(logits);
  const bool softmax = ending.scores == QueryEnding::Scores::kSoftmax;
  const int most = ending.most > 0 ? ending.most : static_cast<int>(shape[1]);
  info.score_threshold = settings.fraction("box_score_thresh", ending.threshold);
  info.max_detections = settings.integer("box_detections_per_img", most, 1, kMostBoxes);
  info.evaluation_threshold = 0;
  const BoxHead head{.classes = static_cast<int>(shape[2] - (softmax ? 1 : 0)),
                     .scores = softmax ? BoxHead::Scores::kSoftmax : BoxHead::Scores::kSigmoid,
                     .each_class = !softmax,
                     .box_format = BoxFormat::kCxcywh,
                     .normalized_boxes = true,
                     .most = info.max_detections};
  require(head.classes > 0, "the classifier has no class besides \"no object\"");
  GraphTail tail(nn.graph.graph(), "select");
  return {head.append(tail, {boxes, logits}, inputs.sizes, inputs.thresholds), head.classes};
}

}  // namespace boxcar
