#include "engine/models/onnx/onnx_detector.h"

#include <algorithm>
#include <utility>

#include "engine/backends/reference/reference_backend.h"
#include "engine/models/onnx/onnx_details.h"
#include "engine/models/onnx/onnx_driver.h"
#include "engine/models/onnx/onnx_head.h"
#include "engine/models/onnx/onnx_preprocessing.h"
#include "engine/models/onnx/score_path.h"
#include "engine/models/parts/requested_nms.h"
#include "engine/models/settings/common_settings.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

/// Where neither the graph nor the settings say how many classes there are.
constexpr int64_t kUnnamedLabels = 1000;
/// Ultralytics' `val`, YOLOv5's and mmyolo's.
constexpr float kYoloEvaluationThreshold = 0.001F;
/// A usual size, since a backend chooses its algorithms by the example.
constexpr Size kExampleSize = {640, 640};

std::vector<Known> infer_at(OnnxModel& model, const Types& example) {
  model.set_example(example);
  std::vector<Known> inputs;
  for (const TensorType& type : example) inputs.push_back({type});
  return infer_values(model.graph, std::move(inputs), compute_on_host);
}

/// A graph may declare that its batch varies, and have been traced so that only one image passes.
bool takes_any_batch(OnnxModel& model, const OnnxInputs& inputs, Size size) {
  require(!model.rounds_by_batch || inputs.fixed_batch() <= 1,
          "its DynamicQuantizeLinear would make each image's boxes depend on the others in its "
          "batch; export it for one image, or with a free batch size");
  if (inputs.fixed_batch() != kAny || model.rounds_by_batch) return false;
  try {
    const std::vector<Known> values = infer_at(model, inputs.types(2, size));
    return std::ranges::all_of(model.graph.outputs, [&](ValueId id) {
      return values[id].type && values[id].type->rank() > 1 && values[id].type->shape[0] == 2;
    });
  } catch (const Error&) {
    return false;
  }
}

std::optional<int64_t> count_classes(const OnnxModel& model, Form form, const BoxHead& head,
                                     const ScorePath& path, const std::vector<Known>& example) {
  if (head.classes > 0) return head.classes;
  if (model.classes || form != Form::kBoxes) return model.classes;
  const std::optional<int64_t> classes = path.classes(example);
  return classes > 0 && classes <= kMostBoxes ? classes : std::nullopt;
}

std::vector<std::string> read_onnx_labels(SettingsReader& settings, std::optional<int64_t> classes,
                                          DetectorInfo& info) {
  if (!classes && settings.has("labels")) {
    classes = settings.read("labels", {}, [](const Datum& labels) {
      require(
          labels.is_list() && !labels.as_list().empty(),
          "this graph does not show its count of classes, so give a list with a name for each id");
      return std::ssize(labels.as_list());
    });
  }
  if (!classes) info.warnings.emplace_back("the file does not name its classes; set `labels`");
  return read_labels(settings, BackgroundLabel::kUnspoken, classes.value_or(kUnnamedLabels));
}

/// The shortest decimal that is this float, so that 0.05 is shown as it was written.
Datum as_written(float value) { return Datum::number(std::stod(cat(value))); }

}  // namespace

SettingKeys onnx_keys() {
  return {"resize",        "size_divisible",   "fit_size",         "pad_size",
          "pad_value",     "interpolation",    "rescale_factor",   "input_layout",
          "input_type",    "output_form",      "output_names",     "output_columns",
          "output_layout", "score_activation", "background_class", "multi_label",
          "grid_coding",   "grid_strides",     "grid_anchors",     "grid_offset",
          "grid_bins",     "box_format",       "normalized_boxes", "box_nms_thresh",
          "score_floor",   "example_shapes",   "output_details",   "keypoint_shape"};
}

DetectorGraph adopt_onnx_graph(OnnxModel model, Settings settings, bool strict) {
  refuse_foreign_settings(settings, onnx_keys(), "an ONNX graph");
  const Source stock = model.defaults_are_found ? Source::kFound : Source::kAssumed;
  SettingsReader reader(settings, stock);
  const bool config_has_threshold = reader.has("box_score_thresh");
  OnnxInputs inputs(model.inputs, reader);
  const Size size = inputs.fixed_size().value_or(reader.size("fixed_size").value_or(kExampleSize));
  const bool any_batch = takes_any_batch(model, inputs, size);
  const int64_t batch = any_batch ? 2 : std::max<int64_t>(inputs.fixed_batch(), 1);
  const std::vector<Known> example =
      with_context(cat("at an input of ", size.width, 'x', size.height, " (see fixed_size)"),
                   [&] { return infer_at(model, inputs.types(batch, size)); });

  const InnerSteps inner = read_graphs_own_steps(model, inputs, reader);
  const Export file(model, example,
                    {batch, size, inputs.fixed_size().has_value(), inputs.channels(), inner});
  const auto [form, name] = choose_form(file, reader, stock);
  const OnnxDetails details(file, form, reader);
  const OutputColumns columns = read_output_columns(file, form, details.columns(), reader);
  const bool has_nms = file.has("NonMaxSuppression");
  const ValueIds outputs = std::exchange(model.graph.outputs, details.values());
  for (const Columns& used : columns.all) model.graph.outputs.push_back(outputs[used.output]);
  remove_dead_nodes(model.graph);

  DetectorInfo info{.architecture = "onnx:" + name,
                    .parameters = model.parameters,
                    .details = details.spec(),
                    .takes_any_size = false};
  info.input = read_onnx_preprocessing(model, inputs, inner, form, reader);
  // A mask is cut to its box, so that has to come back exactly as it does in YOLOv5.
  info.input.yolov5_letterbox = info.details.masks == MaskKind::kYoloV5;
  read_keypoint_names(reader, info.details);
  const ValueId scores = outputs[columns.scores().output];
  BoxHead head = read_scoring(form, columns, is_probability(model.graph, scores), reader);
  ScorePath path(model.graph, scores,
                 head.scores == BoxHead::Scores::kSigmoid ? ScorePath::Holds::kLogits
                                                          : ScorePath::Holds::kScores);
  info.labels = read_onnx_labels(reader, count_classes(model, form, head, path, example), info);
  // People keep label 0 for a background in a DETR, and a graph's own label ids may count one.
  const bool scores_classes = form == Form::kCustom && columns.find(Field::kLabel) == nullptr;
  info.first_label_is_class =
      head.background != BoxHead::Background::kFirst && (is_yolo(form) || scores_classes);

  const std::optional<ScorePath::Threshold> built_in = path.free_threshold();
  if (built_in) {
    if (!config_has_threshold)
      reader.record("box_score_thresh", as_written(built_in->value), Source::kFound);
    if (!built_in->is_input)
      reader.record("score_floor", as_written(built_in->value), Source::kFound);
  }
  if (reader.has("score_floor")) {
    info.score_floor = reader.fraction("score_floor", 0);
    reader.record("box_score_thresh", as_written(info.score_floor), Source::kFound);
  }
  read_selection(form, columns, reader, head, info);
  info.evaluation_threshold =
      has_nms || head.nms_threshold || is_yolo(form) ? kYoloEvaluationThreshold : 0;
  with_context("box_score_thresh", [&] { info.check_threshold(info.score_threshold); });

  const std::optional<float> across_classes = read_nms_across_classes(reader);

  if (strict) refuse_assumptions(settings, "");
  info.settings = std::move(settings);
  const OnnxDriver::Options options{.batch = any_batch ? kAny : batch,
                                    .answers_each = columns.batched,
                                    .takes_threshold = built_in && built_in->is_input,
                                    .labels = info.labels.size()};
  inputs.adapt(model.graph, info.input.bgr);
  GraphTail tail(model.graph, "output_form " + form_names()[static_cast<size_t>(form)]);
  const int64_t images = columns.batched ? batch : 1;
  const ValueId sizes = tail.input("sizes", i32({images, 2}));
  const ValueId thresholds = tail.input("thresholds", f32({images, 1}));
  model.graph.outputs =
      details.append(tail, head, columns, outputs, sizes, thresholds, across_classes);
  info.takes_nms_threshold =
      connect_requested_nms(model.graph, tail.input("overlaps", f32({images})));
  return {std::move(model.graph), std::move(info),
          std::make_unique<OnnxDriver>(std::move(inputs), options)};
}

}  // namespace boxcar
