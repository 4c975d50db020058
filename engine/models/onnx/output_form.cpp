#include "engine/models/onnx/output_form.h"

#include <algorithm>

namespace boxcar {
namespace {

class Outputs {
 public:
  Outputs(const OnnxModel& model, const std::vector<Known>& example) : ports_(model.outputs) {
    for (size_t i = 0; i < ports_.size(); ++i) {
      const std::optional<TensorType>& type = example[model.graph.outputs[i]].type;
      if (type) ports_[i].shape = type->shape;
    }
  }

  const std::vector<Port>& ports() const { return ports_; }
  Shape shape(size_t index) const { return ports_[index].shape.value_or(Shape()); }

  /// The outputs of a form, or none if they are not all there.
  std::vector<size_t> find(Form form) const {
    std::vector<size_t> found;
    const auto is_float = [&](size_t i) { return ports_[i].dtype == DType::kF32; };
    const auto is_boxes = [&](size_t i) {
      return is_float(i) && shape(i).size() >= 2 && shape(i).back() == 4;
    };
    if (form == Form::kBoxes) {
      const auto is_list = [&](size_t i) { return shape(i).size() + 1 == shape(found[0]).size(); };
      const bool whole =
          take(found, {"box"}, is_boxes) &&
          take(found, {"score", "conf"}, [&](size_t i) { return is_list(i) && is_float(i); }) &&
          take(found, {"label", "class"}, is_list);
      return whole ? found : std::vector<size_t>();
    }
    if (form == Form::kDetr || form == Form::kRtDetr) {
      const auto is_table = [&](size_t i) { return is_float(i) && shape(i).size() == 3; };
      const bool whole = take(found, {"logit", "score"}, is_table) &&
                         take(found, {"box"}, [&](size_t i) { return is_table(i) && is_boxes(i); });
      return whole ? found : std::vector<size_t>();
    }
    const size_t rank = form == Form::kClassifier ? 2 : 3;
    if (is_float(0) && shape(0).size() == rank) found = {0};
    return found;
  }

 private:
  /// Appends the first output left that fits, or the first of those with a word in its name.
  template <class Fits>
  bool take(std::vector<size_t>& found, const std::vector<std::string>& words,
            const Fits& fits) const {
    std::vector<size_t> fitting;
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (std::ranges::count(found, i) == 0 && fits(i)) fitting.push_back(i);
    }
    std::stable_partition(fitting.begin(), fitting.end(), [&](size_t i) {
      return std::ranges::any_of(words, [&](const std::string& word) {
        return ports_[i].name.find(word) != std::string::npos;
      });
    });
    if (!fitting.empty()) found.push_back(fitting[0]);
    return !fitting.empty();
  }

  std::vector<Port> ports_;
};

std::optional<Form> guess_form(const Graph& graph, const Outputs& outputs, int64_t batch) {
  if (!outputs.find(Form::kBoxes).empty()) return Form::kBoxes;
  if (!outputs.find(Form::kDetr).empty()) {
    // The models with deformable attention score each class on its own.
    const auto deforms = [](const Node& node) { return is_any_of<GridSample>(node.op); };
    return std::ranges::any_of(graph.nodes, deforms) ? Form::kRtDetr : Form::kDetr;
  }
  const Shape shape = outputs.shape(0);
  const bool selects = std::ranges::any_of(
      graph.nodes, [](const Node& node) { return is_any_of<NonMaxSuppression, TopK>(node.op); });
  if (!outputs.find(Form::kClassifier).empty() && shape[0] == batch && !selects)
    return Form::kClassifier;
  if (outputs.find(Form::kYolo).empty()) return std::nullopt;
  if (selects) return shape[2] == 6 ? std::optional(Form::kYoloEndToEnd) : std::nullopt;
  if (shape[1] < shape[2]) return shape[1] > 4 ? std::optional(Form::kYolo) : std::nullopt;
  return shape[2] > 5 ? std::optional(Form::kYoloV5) : std::nullopt;
}

std::vector<size_t> parse_names(const Datum& names, const Outputs& outputs, Form form) {
  const size_t count = form == Form::kBoxes                           ? 3
                       : form == Form::kDetr || form == Form::kRtDetr ? 2
                                                                      : 1;
  require(names.as_list().size() == count, "expected ",
          count == 3   ? "the names of the boxes, the scores and the labels"
          : count == 2 ? "the names of the logits and the boxes"
                       : "one name");
  std::vector<size_t> found;
  for (const Datum& name : names.as_list()) {
    const auto port = std::ranges::find(outputs.ports(), name.as_string(), &Port::name);
    require(port != outputs.ports().end(), "there is no output ", quote(name.as_string()),
            "; the graph has ", to_string(outputs.ports()));
    found.push_back(port - outputs.ports().begin());
  }
  return found;
}

}  // namespace

const std::vector<std::string>& form_names() {
  static const std::vector<std::string> names = {"boxes",  "detr",         "rt_detr",   "yolo",
                                                 "yolov5", "yolo_end2end", "classifier"};
  return names;
}

OutputForm recognise_outputs(const OnnxModel& model, const std::vector<Known>& example,
                             int64_t batch, SettingsReader& settings) {
  const Outputs outputs(model, example);
  if (!settings.has("output_form")) {
    const std::optional<Form> form = guess_form(model.graph, outputs, batch);
    require(form.has_value(), "Boxcar cannot tell what the outputs (", to_string(outputs.ports()),
            ") mean; set output_form (", join(form_names()),
            ") and output_names in model.yaml, or for plain tensors use `boxcar run`, "
            "or serve it with `output_form: tensors`");
    const bool sure = model.defaults_are_found || form == Form::kBoxes || form == Form::kClassifier;
    settings.replace("output_form", Datum::string(form_names()[static_cast<size_t>(*form)]),
                     sure ? Source::kFound : Source::kAssumed);
  }
  OutputForm result{static_cast<Form>(settings.choice("output_form", form_names()))};
  const auto named = settings.optional(
      "output_names", [&](const Datum& names) { return parse_names(names, outputs, result.form); });
  result.outputs = named ? *named : outputs.find(result.form);
  require(!result.outputs.empty(), "the outputs (", to_string(outputs.ports()),
          ") are not those of output_form ", form_names()[static_cast<size_t>(result.form)],
          "; correct it, or set output_names");
  std::vector<std::string> names;
  for (const size_t index : result.outputs) {
    names.push_back(outputs.ports()[index].name);
    result.shapes.push_back(outputs.shape(index));
  }
  settings.record("output_names", Datum::strings(names), Source::kFound);
  return result;
}

}  // namespace boxcar
