#include "engine/models/onnx/onnx_detector.h"

#include <algorithm>

#include "engine/backends/reference/reference_backend.h"
#include "engine/models/coco_labels.h"
#include "engine/models/common_settings.h"
#include "engine/models/onnx/onnx_driver.h"
#include "engine/models/onnx/onnx_head.h"
#include "engine/models/onnx/onnx_preprocessing.h"
#include "engine/models/onnx/score_path.h"
#include "engine/passes/passes.h"

namespace boxcar {
namespace {

/// Where neither the graph nor the settings say how many classes there are.
constexpr int64_t kUnnamedLabels = 1000;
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
  if (inputs.fixed_batch() != kAny) return false;
  try {
    const std::vector<Known> values = infer_at(model, inputs.types(2, size));
    return std::ranges::all_of(model.graph.outputs, [&](ValueId id) {
      return values[id].type && values[id].type->rank() > 1 && values[id].type->shape[0] == 2;
    });
  } catch (const Error&) {
    return false;
  }
}

std::optional<int64_t> count_classes(const OnnxModel& model, const OutputForm& outputs,
                                     const ScorePath& path, const std::vector<Known>& example) {
  const Shape& shape = outputs.shapes[0];
  const auto less = [&](size_t axis, int64_t others) -> std::optional<int64_t> {
    const int64_t room = axis < shape.size() ? shape[axis] - others : 0;
    const int64_t classes = model.classes.value_or(room);
    require(classes > 0 && classes <= std::min<int64_t>(room, kMostBoxes), "an output of ",
            to_string(shape), " does not fit output_form ",
            form_names()[static_cast<size_t>(outputs.form)], "; correct that setting");
    return classes;
  };
  switch (outputs.form) {
    case Form::kDetr:
      return less(2, 1);
    case Form::kRtDetr:
      return less(2, 0);
    case Form::kYolo:
      return less(1, 4);
    case Form::kYoloV5:
      return less(2, 5);
    case Form::kClassifier:
      return less(1, 0);
    case Form::kYoloEndToEnd:
      return model.classes;
    case Form::kBoxes:
      break;
  }
  const std::optional<int64_t> classes = path.classes(example);
  return classes > 0 && classes <= kMostBoxes ? classes : std::nullopt;
}

std::vector<std::string> read_onnx_labels(SettingsReader& settings, std::optional<int64_t> classes,
                                          DetectorInfo& info) {
  if (!classes && settings.has("labels")) {
    classes = settings.read("labels", {}, [](const Datum& labels) {
      require(!labels.as_list().empty(), "expected one for each id");
      return std::ssize(labels.as_list());
    });
  }
  if (!classes) info.warnings.emplace_back("the file does not name its classes; set `labels`");
  return read_labels(settings, Family::kOnnx, classes.value_or(kUnnamedLabels));
}

/// What each form's own framework does, unless it is told otherwise.
OnnxHead read_head(const OutputForm& outputs, SettingsReader& settings, DetectorInfo& info) {
  const Form form = outputs.form;
  const bool queries = form == Form::kDetr || form == Form::kRtDetr;
  const bool grid = form == Form::kYolo || form == Form::kYoloV5;
  const auto known = [&](const char* key, Datum value) {
    if (!settings.has(key)) settings.replace(key, std::move(value), Source::kFound);
  };
  // The graph has made its own choice of boxes.
  if (form == Form::kBoxes) known("box_score_thresh", Datum::number(0));
  if (form == Form::kBoxes) known("box_detections_per_img", Datum::number(kMostBoxes));

  OnnxHead head{form, static_cast<int>(info.labels.size())};
  head.normalized_boxes = queries || form == Form::kClassifier;
  if (queries || grid) head.box_format = BoxFormat::kCxcywh;
  if (settings.has("box_format") && form != Form::kClassifier) {
    head.box_format =
        static_cast<BoxFormat>(settings.choice("box_format", {"xyxy", "yxyx", "xywh", "cxcywh"}));
  }
  if (settings.has("normalized_boxes") && form != Form::kClassifier) {
    head.normalized_boxes = settings.flag("normalized_boxes", false);
  }
  if (grid || settings.has("box_nms_thresh")) {
    head.nms_threshold = settings.fraction("box_nms_thresh", form == Form::kYolo ? 0.7 : 0.45);
  }
  if (settings.has("class_agnostic_nms_thresh")) {
    head.agnostic_nms_threshold = settings.fraction("class_agnostic_nms_thresh", 0);
  }
  info.score_threshold = settings.fraction("box_score_thresh", queries         ? 0.5
                                                               : is_yolo(form) ? 0.25
                                                                               : 0);
  const int64_t most = queries ? outputs.shapes[0][1] : is_yolo(form) ? 300 : 5;
  info.max_detections =
      settings.integer("box_detections_per_img",
                       static_cast<int>(std::clamp<int64_t>(most, 1, kMostBoxes)), 1, kMostBoxes);
  head.most = info.max_detections;
  return head;
}

/// The shortest decimal that is this float, so that 0.05 is shown as it was written.
Datum as_written(float value) { return Datum::number(std::stod(cat(value))); }

}  // namespace

DetectorGraph adopt_onnx_graph(OnnxModel model, Settings settings, bool strict) {
  refuse_foreign_settings(settings, Family::kOnnx);
  SettingsReader reader(settings, model.defaults_are_found ? Source::kFound : Source::kAssumed);
  OnnxInputs inputs(model.inputs, reader);
  const Size size = inputs.fixed_size().value_or(reader.size("fixed_size").value_or(kExampleSize));
  const bool any_batch = takes_any_batch(model, inputs, size);
  const int64_t batch = any_batch ? 2 : std::max<int64_t>(inputs.fixed_batch(), 1);
  const std::vector<Known> example =
      with_context(cat("at an input of ", size.width, 'x', size.height, " (see fixed_size)"),
                   [&] { return infer_at(model, inputs.types(batch, size)); });

  const OutputForm outputs = recognise_outputs(model, example, batch, reader);
  const ValueId scores = model.graph.outputs[outputs.scores()];
  ValueIds wanted;
  for (const size_t index : outputs.outputs) wanted.push_back(model.graph.outputs[index]);
  model.graph.outputs = wanted;
  remove_dead_nodes(model.graph);

  DetectorInfo info{.architecture = "onnx:" + form_names()[static_cast<size_t>(outputs.form)],
                    .parameters = model.parameters,
                    .takes_any_size = false};
  info.input = read_onnx_preprocessing(model, inputs, outputs.form, reader);
  ScorePath path(model.graph, scores);
  info.labels = read_onnx_labels(reader, count_classes(model, outputs, path, example), info);

  const std::optional<ScorePath::Threshold> built_in = path.free_threshold();
  if (built_in) {
    reader.record("box_score_thresh", as_written(built_in->value), Source::kFound);
    if (!built_in->is_input)
      reader.record("score_floor", as_written(built_in->value), Source::kFound);
  }
  if (reader.has("score_floor")) {
    info.score_floor = reader.fraction("score_floor", 0);
    reader.record("box_score_thresh", as_written(info.score_floor), Source::kFound);
  }
  OnnxHead head = read_head(outputs, reader, info);
  head.scores_are_logits = !path.is_probability(scores);
  with_context("box_score_thresh", [&] { info.check_threshold(info.score_threshold); });

  if (strict) refuse_assumptions(settings, "");
  info.settings = std::move(settings);
  const OnnxDriver::Options options{
      .batch = any_batch ? kAny : batch,
      .answers_each = outputs.form != Form::kBoxes || outputs.shapes[0].size() > 2,
      .takes_threshold = built_in && built_in->is_input,
      .labels = info.labels.size()};
  inputs.adapt(model.graph);
  head.batched = options.answers_each;
  head.append_to(model.graph, head.batched ? batch : 1);
  return {std::move(model.graph), std::move(info),
          std::make_unique<OnnxDriver>(std::move(inputs), options)};
}

}  // namespace boxcar
