#include "engine/models/onnx/output_columns.h"

#include <algorithm>

namespace boxcar {
namespace {

/// Each output's parts in order. A number stands for so many columns that are not used.
struct Described {
  size_t output;
  std::vector<Datum> parts;
};

const std::vector<std::string>& part_names() {
  static const std::vector<std::string> names = {"box",   "objectness", "class_scores",
                                                 "score", "label",      "image"};
  return names;
}

size_t index_of(const Export& file, const std::string& name) {
  const Export::Output* output = file.output(name);
  require(output != nullptr, "there is no output ", quote(name), "; the graph has ",
          file.describe_outputs());
  return output - file.outputs().data();
}

std::vector<Described> parse_columns(const Export& file, const Datum& columns) {
  std::vector<Described> described;
  described.reserve(columns.keys().size());
  for (const std::string& name : columns.keys()) {
    const Datum& parts = *columns.find(name);
    described.push_back(
        {index_of(file, name), parts.is_list() ? parts.as_list() : std::vector{parts}});
  }
  return described;
}

std::vector<std::vector<std::string>> parts_of(Form form) {
  using Parts = std::vector<std::string>;
  switch (form) {
    case Form::kBoxes:
      return {Parts{"box"}, Parts{"score"}, Parts{"label"}};
    case Form::kDetr:
    case Form::kRtDetr:
      return {Parts{"class_scores"}, Parts{"box"}};
    case Form::kYolo:
      return {Parts{"box", "class_scores"}};
    case Form::kYoloV5:
      return {Parts{"box", "objectness", "class_scores"}};
    case Form::kYoloEndToEnd:
      return {Parts{"box", "score", "label"}};
    default:
      return {Parts{"class_scores"}};
  }
}

std::vector<Described> describe_form(const Export& file, Form form, SettingsReader& settings) {
  const std::vector<std::vector<std::string>> parts = parts_of(form);
  const auto named = settings.optional("output_names", [&](const Datum& names) {
    require(names.as_list().size() == parts.size(), "expected ",
            parts.size() == 3   ? "the names of the boxes, the scores and the labels"
            : parts.size() == 2 ? "the names of the logits and the boxes"
                                : "one name");
    std::vector<size_t> found;
    found.reserve(parts.size());
    for (const Datum& name : names.as_list()) found.push_back(index_of(file, name.as_string()));
    return found;
  });
  const std::vector<size_t> outputs = named ? *named : find_outputs(file, form);
  require(!outputs.empty(), "the outputs (", file.describe_outputs(),
          ") are not those of output_form ", form_names()[static_cast<size_t>(form)],
          "; correct it, or set output_names");
  std::vector<Described> described;
  std::vector<std::string> names;
  described.reserve(outputs.size());
  names.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    described.push_back({outputs[i], Datum::strings(parts[i]).as_list()});
    names.push_back(file.outputs()[outputs[i]].name);
  }
  settings.record("output_names", Datum::strings(names), Source::kFound);
  return described;
}

/// Works out where each part of an output starts.
struct Placer {
  int64_t width_of(const Datum& part) const {
    if (part.is_number()) return part.as_int(1, kMostBoxes);
    const auto known = static_cast<Field>(parse_choice(part, part_names()));
    return known == Field::kBox ? 4 * bins : known == Field::kClassScores ? 0 : 1;
  }

  void place(const Described& described, OutputColumns& result) const {
    const Shape& shape = file.outputs()[described.output].shape;
    int64_t fixed = 0;
    int64_t open = 0;
    for (const Datum& part : described.parts) {
      fixed += width_of(part);
      open += width_of(part) == 0 ? 1 : 0;
    }
    const size_t rank = result.batched && form != Form::kClassifier ? 3 : 2;
    const bool is_list = shape.size() < rank && fixed == 1 && open == 0;
    const size_t axis = result.transposed ? rank - 2 : shape.size() - 1;
    const int64_t width = is_list ? 1 : shape.size() < rank ? kAny : shape[axis];
    // A named form's further columns are passed over, unless they are its details.
    const int64_t room = width - fixed - details;
    const int64_t classes = form == Form::kCustom ? room : file.named_classes().value_or(room);
    const bool fits = open == 0
                          ? width == kAny || room == 0 || (room > 0 && form == Form::kYoloEndToEnd)
                          : open == 1 && classes > 0 && classes <= room;
    require(details == 0 || width == kAny || (room == (open == 0 ? 0 : classes) && room >= open),
            "an output of ", to_string(shape), " does not end in the ", details,
            " columns that output_details takes; correct that setting, or set it to none");
    require(fits && classes <= kMostBoxes, "an output of ", to_string(shape), " does not fit ",
            form == Form::kCustom ? Datum::list(described.parts).to_string()
                                  : "output_form " + form_names()[static_cast<size_t>(form)],
            "; correct that setting, or output_layout");

    int64_t first = 0;
    for (const Datum& part : described.parts) {
      const int64_t count = width_of(part) == 0 ? classes : width_of(part);
      if (!part.is_number()) {
        result.all.push_back({static_cast<Field>(parse_choice(part, part_names())),
                              described.output, shape, width, first, count, is_list});
      }
      first += count;
    }
    if (details > 0)
      result.all.push_back({Field::kDetails, described.output, shape, width, first, details});
  }

  const Export& file;
  Form form;
  int64_t bins;
  int64_t details;
};

void check_parts(const OutputColumns& columns) {
  const auto has = [&](Field part) { return columns.find(part) != nullptr; };
  require(has(Field::kBox) && has(Field::kScore) != has(Field::kClassScores),
          "expected a box, and either a score or class_scores");
  require(!has(Field::kLabel) || has(Field::kScore), "a label goes with a score, not class_scores");
  require(!has(Field::kImage) || (has(Field::kLabel) && !columns.batched),
          "image goes with a label, in a table with no axis for the batch");
}

}  // namespace

const Columns* OutputColumns::find(Field part) const {
  const auto found = std::ranges::find(all, part, &Columns::part);
  return found == all.end() ? nullptr : &*found;
}

const Columns& OutputColumns::scores() const {
  const Columns* each = find(Field::kClassScores);
  return each != nullptr ? *each : *find(Field::kScore);
}

int64_t OutputColumns::count_boxes() const {
  int64_t count = 0;
  for (const Columns& columns : all) {
    if (columns.part != Field::kBox) continue;
    if (columns.width == kAny || std::ranges::count(columns.shape, kAny) > 0) return kAny;
    int64_t numbers = 1;
    for (size_t axis = batched ? 1 : 0; axis < columns.shape.size(); ++axis) {
      numbers *= columns.shape[axis];
    }
    count += numbers / columns.width;
  }
  return count;
}

OutputColumns read_output_columns(const Export& file, Form form, int64_t details,
                                  SettingsReader& settings) {
  const bool custom = form == Form::kCustom;
  require(custom == settings.has("output_columns"),
          custom ? "output_form custom needs output_columns, which says what each output holds"
                 : "output_columns is for output_form custom; remove one of the two");
  require(!custom || !settings.has("output_names"),
          "output_names: output_form custom takes its names from output_columns; remove it");
  const std::vector<Described> described =
      custom ? settings.read("output_columns", {},
                             [&](const Datum& columns) { return parse_columns(file, columns); })
             : describe_form(file, form, settings);

  OutputColumns result{.transposed = form == Form::kYolo};
  if (settings.has("output_layout") && form != Form::kClassifier) {
    result.transposed = settings.choice("output_layout", {"boxes_first", "boxes_last"}) == 1;
  }
  for (const Described& one : described) {
    const auto is_box = [](const Datum& part) { return part.to_string() == "box"; };
    if ((custom || form == Form::kBoxes) && std::ranges::any_of(one.parts, is_box)) {
      result.batched = file.outputs()[one.output].shape.size() > 2;
    }
  }
  const int bins = settings.has("grid_bins") ? settings.integer("grid_bins", 1, 1, 1024) : 1;
  const auto place_all = [&] {
    for (const Described& one : described) Placer{file, form, bins, details}.place(one, result);
    if (custom) check_parts(result);
  };
  if (custom) {
    with_context("output_columns", place_all);
  } else {
    place_all();
  }
  return result;
}

}  // namespace boxcar
