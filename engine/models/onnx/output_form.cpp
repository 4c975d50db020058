#include "engine/models/onnx/output_form.h"

#include <algorithm>

#include "engine/models/onnx/candidates.h"
#include "engine/models/onnx/exporters/exporters.h"
#include "engine/models/onnx/unrecorded_form.h"

namespace boxcar {
namespace {

using Output = Export::Output;

/// Appends the first output left that fits, or the first of those with a word in its name.
template <class Fits>
bool take(const Export& file, std::vector<size_t>& found, const std::vector<std::string>& words,
          const Fits& fits) {
  const std::vector<Output>& outputs = file.outputs();
  std::vector<size_t> fitting;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (std::ranges::count(found, i) == 0 && fits(outputs[i])) fitting.push_back(i);
  }
  std::stable_partition(fitting.begin(), fitting.end(), [&](size_t i) {
    return std::ranges::any_of(words, [&](const std::string& word) {
      return outputs[i].name.find(word) != std::string::npos;
    });
  });
  if (!fitting.empty()) found.push_back(fitting[0]);
  return !fitting.empty();
}

bool is_float(const Output& output) { return output.dtype == DType::kF32; }
bool is_table(const Output& output) { return is_float(output) && output.shape.size() == 3; }
bool is_boxes(const Output& output) {
  return is_float(output) && output.shape.size() >= 2 && output.shape.back() == 4;
}

/// The form that the other settings leave no doubt of, or null.
const char* implied_form(SettingsReader& settings) {
  if (settings.has("output_columns")) return "custom";
  const auto count = [](const Datum& names) { return names.as_list().size(); };
  return settings.optional("output_names", count) == size_t{3} ? "boxes" : nullptr;
}

}  // namespace

const std::vector<std::string>& form_names() {
  static const std::vector<std::string> names = {"boxes",  "detr",         "rt_detr",    "yolo",
                                                 "yolov5", "yolo_end2end", "classifier", "custom"};
  return names;
}

std::vector<size_t> find_outputs(const Export& file, Form form) {
  std::vector<size_t> found;
  const std::vector<Output>& outputs = file.outputs();
  if (form == Form::kBoxes) {
    const auto is_list = [&](const Output& output) {
      return output.shape.size() + 1 == outputs[found[0]].shape.size();
    };
    const auto is_scores = [&](const Output& output) {
      return is_list(output) && is_float(output);
    };
    const bool whole = take(file, found, {"box"}, is_boxes) &&
                       take(file, found, {"score", "conf"}, is_scores) &&
                       take(file, found, {"label", "class"}, is_list);
    return whole ? found : std::vector<size_t>();
  }
  if (form == Form::kDetr || form == Form::kRtDetr) {
    const auto is_box_table = [](const Output& output) {
      return is_table(output) && is_boxes(output);
    };
    // The boxes go first, since they are a table too.
    const bool whole =
        take(file, found, {"box"}, is_box_table) && take(file, found, {"logit", "score"}, is_table);
    if (!whole) return {};
    // With four classes and no telling names, the logits come first, as transformers has them.
    const bool alike = is_boxes(outputs[found[1]]) && found[0] < found[1] &&
                       outputs[found[0]].name.find("box") == std::string::npos;
    return alike ? found : std::vector{found[1], found[0]};
  }
  const size_t rank = form == Form::kClassifier ? 2 : 3;
  if (is_float(outputs[0]) && outputs[0].shape.size() == rank) found = {0};
  return found;
}

ChosenForm choose_form(const Export& file, SettingsReader& settings, Source stock) {
  const auto fill_in = [&](const Line& line, Source source) {
    if (!settings.has(line.key)) settings.replace(line.key, line.value, source);
  };
  if (const char* implied = implied_form(settings))
    fill_in({"output_form", implied}, Source::kFound);
  // Whoever describes the columns knows better than the evidence.
  std::optional<Finding> finding;
  if (!settings.has("output_columns")) finding = recognise_exporter(file);
  if (finding) fill_in({"output_form", finding->form.c_str()}, Source::kFound);
  if (const char* form = file.is_from_quantized_folder() ? unrecorded_form(file) : nullptr)
    fill_in({"output_form", form}, Source::kAssumed);
  if (!settings.has("output_form")) refuse_to_guess(file);

  const size_t index = settings.choice("output_form", form_names());
  ChosenForm chosen{static_cast<Form>(index), form_names()[index]};
  if (!finding || finding->form != chosen.name) return chosen;
  if (finding->needs_pixel_range && !settings.has("rescale_factor")) {
    fail(Code::kUnsupported,
         "the file does not say what range its pixels have; set `rescale_factor: 1` if it was "
         "exported with its preprocessing, and otherwise `rescale_factor: 0.00392156862745098`");
  }
  for (const Line& line : finding->found) fill_in(line, Source::kFound);
  for (const Line& line : finding->assumed) fill_in(line, stock);
  if (chosen.form == Form::kCustom) chosen.name = finding->exporter;
  return chosen;
}

}  // namespace boxcar
