#include "engine/models/onnx/onnx_preprocessing.h"

#include <algorithm>
#include <cmath>

#include "engine/models/common_settings.h"

namespace boxcar {
namespace {

enum class Fit { kNone, kStretch, kLetterbox, kShortestEdge };

/// What the graph does to the image before its first layer.
struct InnerSteps {
  bool normalises = false;
  bool resizes = false;
  bool expects_255 = false;  ///< It shifts or scales by numbers that suit only such pixels.
};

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

}  // namespace

InputSpec read_onnx_preprocessing(const OnnxModel& model, const OnnxInputs& inputs, Form form,
                                  SettingsReader& settings) {
  const std::optional<Size> fixed = inputs.fixed_size();
  Defaults found(settings, true);
  if (fixed) {
    // A processor's sizes may lie beside an export that was made at another.
    if (!settings.is_given("fixed_size")) settings.replace("fixed_size", {}, Source::kAssumed);
    if (!settings.is_given("resize")) settings.replace("resize", {}, Source::kAssumed);
    found.set_size(*fixed);
    require(settings.size("fixed_size") == fixed, "fixed_size: the graph takes only ", fixed->width,
            'x', fixed->height, "; leave it out, or export the model again");
  }
  const InnerSteps inner = find_inner_steps(model.graph, model.graph.inputs[inputs.image_index()]);
  if (inner.normalises || inputs.takes_bytes()) found.leave_unnormalised();
  if (inputs.takes_bytes() || inner.expects_255) found.set("rescale_factor", Datum::number(1));
  if (inner.resizes) found.set("resize", settings.has("fixed_size") ? "stretch" : "none");

  // torchvision's detectors do both, and nothing else that is common does.
  Defaults usual(settings,
                 model.defaults_are_found || (inner.normalises && inner.resizes &&
                                              !inner.expects_255 && form == Form::kBoxes));
  set_usual_steps(form, fixed, settings, usual);
  if (form == Form::kBoxes && fixed) usual.set("resize", "stretch");
  std::vector<std::string> missing;
  for (const char* key : {"resize", "image_mean", "image_std"}) {
    if (form == Form::kBoxes && !settings.has(key)) missing.emplace_back(key);
  }
  require(missing.empty(), "the file does not say how to prepare an image; set ", join(missing),
          " in model.yaml or with --set (see docs/onnx.md)");

  const auto fit = static_cast<Fit>(
      settings.choice("resize", {"none", "stretch", "letterbox", "shortest_edge"}));
  const bool takes_size = fit == Fit::kStretch || fit == Fit::kLetterbox;
  require(takes_size || !fixed, "resize: the graph takes one size only; use stretch or letterbox");
  require(!takes_size || settings.has("fixed_size"),
          "resize: set fixed_size too, as [width, height]");
  if (!takes_size) settings.replace("fixed_size", {}, Source::kFound);
  usual.set("channel_order", "rgb");
  usual.set("rescale_factor", Datum::number(1.0 / 255));

  InputSpec spec{.framework = InputSpec::Framework::kTransformers};
  spec.do_resize = fit != Fit::kNone;
  spec.rescale_factor = settings.read(
      "rescale_factor", {}, [](const Datum& value) { return value.as_number(1e-9, 1e9); });
  if (spec.do_resize) {
    usual.set("interpolation", fit == Fit::kLetterbox ? "opencv-linear" : "bilinear");
    spec.interpolation =
        settings.read("interpolation", {}, [](const Datum& value) { return value.as_string(); });
  }
  if (fit == Fit::kLetterbox) {
    spec.framework = InputSpec::Framework::kLetterbox;
    usual.set("pad_value", Datum::number(spec.pad_value));
    (fixed ? found : usual).set("size_divisible", Datum::number(fixed ? 1 : model.stride));
    spec.pad_value = static_cast<float>(settings.integer("pad_value", 0, 0, 255));
    spec.size_divisible = settings.integer("size_divisible", 1, 1, fixed ? 1 : 1024);
  }
  if (fit == Fit::kShortestEdge) {
    spec.fit_size = settings.size("fit_size");
    spec.pad_size = settings.size("pad_size");
  }
  read_input(settings, spec);
  return spec;
}

}  // namespace boxcar
