#include "engine/models/onnx/onnx_preprocessing.h"

#include <algorithm>
#include <cmath>

#include "engine/models/settings/common_settings.h"

namespace boxcar {
namespace {

enum class Fit { kNone, kStretch, kLetterbox, kLetterboxTopLeft, kShortestEdge, kKeepRatio };

bool expects_255(const Graph& graph, const Node& node) {
  const auto* binary = std::get_if<Binary>(&node.op);
  if (binary == nullptr && !is_any_of<Mul>(node.op)) return false;
  const Tensor& constant = graph.values[node.inputs[1]].constant;
  if (!constant.defined() || constant.type.dtype != DType::kF32 || constant.type.elements() == 0)
    return false;
  const float number = *constant.as<float>();
  if (binary == nullptr) return number > 0 && number < 0.02F;
  return (binary->kind == Binary::Kind::kSub || binary->kind == Binary::Kind::kDiv) && number > 50;
}

InnerSteps find_inner_steps(const Graph& graph, ValueId image) {
  std::vector<bool> is_image(graph.values.size());
  is_image[image] = true;
  InnerSteps steps;
  for (const Node& node : graph.nodes) {
    const auto reads_image = [&](ValueId id) { return is_image[id]; };
    if (is_any_of<Conv, Linear, MatMul, ShapeOf>(node.op) ||
        std::ranges::none_of(node.inputs, reads_image) ||
        (is_any_of<Cast>(node.op) && !is_image[node.inputs[0]])) {
      continue;
    }
    const auto* binary = std::get_if<Binary>(&node.op);
    steps.normalises |= binary != nullptr && binary->kind == Binary::Kind::kSub;
    steps.expects_255 |= expects_255(graph, node);
    steps.resizes |= is_any_of<Interpolate>(node.op);
    for (const ValueId id : node.outputs) is_image[id] = true;
  }
  return steps;
}

Datum step(const char* name, int size) {
  return Datum::map({name}, {Datum::map({"size"}, {Datum::number(size)})});
}

class Defaults {
 public:
  Defaults(SettingsReader& settings, bool found)
      : settings_(settings), source_(found ? Source::kFound : Source::kAssumed) {}

  void set(const char* key, Datum value) {
    if (!settings_.has(key)) settings_.replace(key, std::move(value), source_);
  }
  void set(const char* key, const char* text) { set(key, Datum::string(text)); }
  void set_size(Size size) {
    set("fixed_size",
        Datum::numbers({static_cast<double>(size.width), static_cast<double>(size.height)}));
  }
  void leave_unnormalised() {
    set("image_mean", Datum::number(0));
    set("image_std", Datum::number(1));
  }

 private:
  SettingsReader& settings_;
  Source source_;
};

void set_usual_steps(Form form, std::optional<Size> fixed, SettingsReader& settings,
                     Defaults& usual) {
  if (is_yolo(form) || form == Form::kRtDetr) {
    usual.set("resize", is_yolo(form) ? "letterbox" : "stretch");
    usual.set_size({640, 640});
    usual.leave_unnormalised();
  } else if (form == Form::kClassifier && !settings.has("resize")) {
    // torchvision's recipe for ImageNet.
    const int side = fixed ? std::max(fixed->height, fixed->width) : 224;
    usual.set("transforms",
              Datum::list({step("resize", side * 256 / 224), step("center_crop", side)}));
    usual.set("resize", fixed ? "stretch" : "none");
  } else if (form == Form::kDetr) {
    usual.set("resize", settings.has("fixed_size") ? "stretch" : "shortest_edge");
  }
}

/// For a graph of one size, where the steps do not pad to that size.
void resize_to(Size fixed, SettingsReader& settings) {
  const auto forget = [&](const char* key) {
    if (!settings.is_given(key)) settings.replace(key, {}, Source::kFound);
  };
  const auto text = [](const Datum& value) { return value.as_string(); };
  const std::string resize = settings.optional("resize", text).value_or("");
  const bool keeps_ratio = resize == "shortest_edge" || resize == "keep_ratio";
  require(!keeps_ratio || settings.is_given("resize") || settings.is_assumed("resize"),
          "the config beside the graph resizes by `size` and keeps the aspect ratio, but the graph "
          "takes only ",
          fixed.width, 'x', fixed.height,
          "; export it with a free height and width, or set `resize: stretch`");
  if (keeps_ratio || resize == "none") forget("resize");
  // A processor's sizes may lie beside an export that was made at another.
  forget("fixed_size");
  if (settings.has("pad_size")) forget("pad_size");
  Defaults(settings, true).set_size(fixed);
  require(settings.size("fixed_size") == fixed && !settings.has("pad_size"),
          settings.has("pad_size") ? "pad_size" : "fixed_size", ": the graph takes only ",
          fixed.width, 'x', fixed.height, "; leave it out, or export the model again");
}

void require_the_input_described(SettingsReader& settings) {
  std::vector<std::string> missing;
  for (const char* key : {"resize", "image_mean", "image_std"}) {
    if (!settings.has(key)) missing.emplace_back(key);
  }
  if (missing.empty()) return;
  // With this code, `boxcar serve` does not take it for a graph of plain tensors.
  fail(Code::kUnsupported, "the file does not say how to prepare an image; set ", join(missing),
       " in model.yaml or with --set (see docs/onnx.md)");
}

/// mmdetection's steps are detectron2's, with OpenCV's filter and perhaps a border.
void keep_ratio(SettingsReader& settings, InputSpec& spec) {
  require(spec.interpolation == "opencv-linear",
          "interpolation: resize keep_ratio has only opencv-linear; leave it out");
  spec.framework = InputSpec::Framework::kDetectron2;
  for (float& value : spec.mean) value /= static_cast<float>(spec.rescale_factor);
  for (float& value : spec.deviation) value /= static_cast<float>(spec.rescale_factor);
  if (!settings.has("pad_value")) return;
  require(spec.pad_size.has_value(), "pad_value: with resize keep_ratio, set pad_size too");
  spec.pad_value = static_cast<float>(settings.integer("pad_value", 0, 0, 255));
  spec.pads_with_value = true;
}

}  // namespace

InnerSteps read_graphs_own_steps(const OnnxModel& model, const OnnxInputs& inputs,
                                 SettingsReader& settings) {
  const std::optional<Size> fixed = inputs.fixed_size();
  Defaults found(settings, true);
  if (fixed && settings.size("pad_size") != fixed) resize_to(*fixed, settings);
  if (fixed) found.set_size(*fixed);
  const InnerSteps inner = find_inner_steps(model.graph, model.graph.inputs[inputs.image_index()]);
  if (inner.normalises || inputs.takes_bytes()) found.leave_unnormalised();
  if (inputs.takes_bytes() || inner.expects_255) found.set("rescale_factor", Datum::number(1));
  if (inner.resizes) found.set("resize", settings.has("fixed_size") ? "stretch" : "none");
  return inner;
}

InputSpec read_onnx_preprocessing(const OnnxModel& model, const OnnxInputs& inputs,
                                  const InnerSteps& inner, Form form, SettingsReader& settings) {
  const std::optional<Size> fixed = inputs.fixed_size();
  Defaults found(settings, true);
  // torchvision's detectors do both, and nothing else that is common does.
  Defaults usual(settings,
                 model.defaults_are_found || (inner.normalises && inner.resizes &&
                                              !inner.expects_255 && form == Form::kBoxes));
  set_usual_steps(form, fixed, settings, usual);
  if (form == Form::kBoxes || form == Form::kCustom) {
    if (fixed) usual.set("resize", "stretch");
    require_the_input_described(settings);
  }

  const auto fit = static_cast<Fit>(settings.choice(
      "resize",
      {"none", "stretch", "letterbox", "letterbox_top_left", "shortest_edge", "keep_ratio"}));
  const bool boxed = fit == Fit::kLetterbox || fit == Fit::kLetterboxTopLeft;
  const bool takes_size = fit == Fit::kStretch || boxed;
  require(takes_size || !fixed || settings.has("pad_size"),
          "resize: the graph takes one size only; use stretch or letterbox, or set pad_size");
  require(!takes_size || settings.has("fixed_size"),
          "resize: set fixed_size too, as {width: W, height: H}");
  if (!takes_size) settings.replace("fixed_size", {}, Source::kFound);
  usual.set("channel_order", "rgb");
  const bool knows_range = settings.has("rescale_factor");
  usual.set("rescale_factor", Datum::number(1.0 / 255));

  InputSpec spec{.framework = InputSpec::Framework::kTransformers};
  spec.do_resize = fit != Fit::kNone;
  spec.rescale_factor = settings.read(
      "rescale_factor", {}, [](const Datum& value) { return value.as_number(1e-9, 1e9); });
  if (spec.do_resize) {
    usual.set("interpolation", boxed || fit == Fit::kKeepRatio ? "opencv-linear" : "bilinear");
    spec.interpolation =
        settings.read("interpolation", {}, [](const Datum& value) { return value.as_string(); });
    spec.resizes_floats = spec.interpolation == "float-bilinear";
    require(!spec.resizes_floats || fit == Fit::kStretch || fit == Fit::kShortestEdge,
            "interpolation: float-bilinear goes with resize stretch or shortest_edge");
    if (spec.resizes_floats) spec.interpolation = "bilinear";
  }
  if (boxed) {
    spec.framework = InputSpec::Framework::kLetterbox;
    // A grid is laid out for one size.
    const bool whole = fixed || fit == Fit::kLetterboxTopLeft || settings.has("grid_coding");
    usual.set("pad_value", Datum::number(spec.pad_value));
    (whole ? found : usual).set("size_divisible", Datum::number(whole ? 1 : model.stride));
    spec.pad_value = static_cast<float>(settings.integer("pad_value", 0, 0, 255));
    spec.size_divisible = settings.integer("size_divisible", 1, 1, whole ? 1 : 1024);
  } else {
    spec.pad_size = settings.size("pad_size");
  }
  if (fit == Fit::kShortestEdge) spec.fit_size = settings.size("fit_size");
  if (fit == Fit::kKeepRatio) spec.size_divisible = 1;
  if (settings.has("size_divisible") && (fit == Fit::kKeepRatio || fit == Fit::kShortestEdge)) {
    spec.size_divisible = settings.integer("size_divisible", 1, 1, 1024);
    require(fit == Fit::kKeepRatio || spec.size_divisible == 1 || spec.size_divisible == 16,
            "size_divisible: with resize shortest_edge, expected 1, or 16 as for YOLOS");
    spec.whole_patches = fit == Fit::kShortestEdge && spec.size_divisible == 16;
  }
  spec.four_channels = inputs.channels() == 4;
  read_input(settings, spec);
  const float largest = std::max(std::ranges::max(spec.mean), std::ranges::max(spec.deviation));
  if (!knows_range && largest > 16) {
    fail(Code::kUnsupported, "image_mean or image_std has ", largest,
         ", which suits pixels from 0 to 255; for those set `rescale_factor: 1`, or else divide "
         "both by 255");
  }
  spec.top_left = fit == Fit::kLetterboxTopLeft;
  if (fit == Fit::kKeepRatio) keep_ratio(settings, spec);
  return spec;
}

}  // namespace boxcar
