#include "engine/models/onnx/onnx_head.h"

#include <algorithm>

namespace boxcar {
namespace {

/// The setting if there is one. Otherwise the form decides, and nothing is assumed.
template <class Choice>
Choice choice_or(SettingsReader& settings, const char* key, const std::vector<std::string>& names,
                 Choice otherwise) {
  return settings.has(key) ? static_cast<Choice>(settings.choice(key, names)) : otherwise;
}

std::vector<std::vector<float>> parse_anchors(const Datum& value, size_t maps) {
  std::vector<std::vector<float>> anchors;
  anchors.reserve(maps);
  require(value.as_list().size() == maps, "expected a list for each of grid_strides");
  for (const Datum& sizes : value.as_list()) {
    require(anchors.emplace_back(parse_positives(sizes)).size() % 2 == 0,
            "expected a width and a height for each anchor");
  }
  return anchors;
}

std::optional<BoxGrid> read_grid(const OutputColumns& columns, const InputSpec& input,
                                 SettingsReader& settings) {
  using enum BoxGrid::Coding;
  if (!settings.has("grid_coding")) {
    for (const char* key : {"grid_strides", "grid_anchors", "grid_offset", "grid_bins"}) {
      require(!settings.has(key), key, ": set grid_coding too");
    }
    return std::nullopt;
  }
  BoxGrid grid{choice_or(settings, "grid_coding", {"yolox", "distances", "yolov5"}, kYolox)};
  require(settings.has("grid_strides"), "grid_coding: set grid_strides too");
  require(settings.has("grid_anchors") == (grid.coding == kYoloV5),
          "grid_coding yolov5 needs grid_anchors, and no other takes them");
  require(!settings.has("grid_bins") || grid.coding == kDistances,
          "grid_bins is for grid_coding distances; remove it");
  const bool trims =
      input.framework == InputSpec::Framework::kLetterbox && input.size_divisible > 1;
  const std::optional<Size> size = input.pad_size ? input.pad_size : input.fixed_size;
  if (!size || trims) {
    fail(Code::kInvalidArgument,
         "grid_coding needs inputs of one size; set fixed_size or pad_size, and size_divisible: 1");
  }
  grid.image = *size;
  settings.read("grid_strides", {}, [&](const Datum& strides) {
    grid.strides.reserve(strides.as_list().size());
    for (const Datum& stride : strides.as_list()) {
      grid.strides.push_back(static_cast<int>(stride.as_int(1, kLongestSide)));
    }
  });
  if (grid.coding == kYoloV5) {
    grid.anchors = settings.read("grid_anchors", {}, [&](const Datum& anchors) {
      return parse_anchors(anchors, grid.strides.size());
    });
  }
  const auto parse_offset = [](const Datum& offset) { return offset.as_number(-1, 1); };
  const double usual = grid.coding == kDistances ? 0.5 : grid.coding == kYoloV5 ? -0.5 : 0;
  grid.offset = static_cast<float>(settings.optional("grid_offset", parse_offset).value_or(usual));
  grid.bins = static_cast<int>(columns.find(Field::kBox)->count / 4);
  require(grid.count_boxes() == columns.count_boxes(), "grid_strides: at ", size->width, 'x',
          size->height, " they give ", grid.count_boxes(), " boxes, but the graph has ",
          columns.count_boxes(), "; correct them, or output_layout");
  return grid;
}

/// As [images, boxes, columns], or transposed.
ValueId as_table(GraphTail& tail, const OutputColumns& all, const Columns& columns, ValueId id) {
  id = tail.node(Cast{}, {id});
  if (!all.batched) id = tail.node(Unsqueeze{}, {id, tail.list({0})});
  if (columns.is_list) return tail.node(Unsqueeze{}, {id, tail.list({all.transposed ? 1 : -1})});
  if (columns.shape.size() <= 3) return id;
  const Shape flat = all.transposed ? Shape{0, 0, -1} : Shape{0, -1, columns.width};
  return tail.node(Reshape{}, {id, tail.list(flat)});
}

}  // namespace

BoxHead read_scoring(Form form, const OutputColumns& columns, bool are_probabilities,
                     SettingsReader& settings) {
  using Scores = BoxHead::Scores;
  using Background = BoxHead::Background;
  const Scores usual = are_probabilities                                  ? Scores::kAsTheyAre
                       : form == Form::kDetr || form == Form::kClassifier ? Scores::kSoftmax
                       : form == Form::kRtDetr                            ? Scores::kSigmoid
                                                                          : Scores::kAsTheyAre;
  BoxHead head{.transposed = columns.transposed};
  head.scores = choice_or(settings, "score_activation", {"none", "sigmoid", "softmax"}, usual);
  head.background = choice_or(settings, "background_class", {"none", "first", "last"},
                              form == Form::kDetr ? Background::kLast : Background::kNone);
  head.each_class = settings.has("multi_label")
                        ? settings.flag("multi_label", false)
                        : form == Form::kRtDetr || form == Form::kClassifier;
  const int64_t scores = columns.scores().count;
  require(scores > 1 || head.background == Background::kNone,
          "there is one score for each box, so none is the background's; correct output_form or "
          "background_class");
  if (columns.find(Field::kLabel) == nullptr) {
    head.classes = static_cast<int>(scores) - (head.background == Background::kLast ? 1 : 0);
  }
  return head;
}

void read_selection(Form form, const OutputColumns& columns, SettingsReader& settings,
                    BoxHead& head, DetectorInfo& info) {
  const bool queries = form == Form::kDetr || form == Form::kRtDetr;
  const bool classifies = form == Form::kClassifier;
  const bool labelled = columns.find(Field::kLabel) != nullptr;
  const bool dense = !queries && !classifies && !labelled;
  if (labelled && form != Form::kYoloEndToEnd) {
    // The graph has made its own choice of boxes.
    const auto known = [&](const char* key, int value) {
      if (!settings.has(key)) settings.replace(key, Datum::number(value), Source::kFound);
    };
    known("box_score_thresh", 0);
    known("box_detections_per_img", kMostBoxes);
  }

  head.normalized_boxes = queries || classifies;
  if (!classifies) {
    const bool centred =
        queries || form == Form::kYolo || form == Form::kYoloV5 || info.details.rotated_boxes;
    head.box_format = choice_or(settings, "box_format", {"xyxy", "yxyx", "xywh", "cxcywh"},
                                centred ? BoxFormat::kCxcywh : BoxFormat::kXyxy);
    if (settings.has("normalized_boxes")) {
      head.normalized_boxes = settings.flag("normalized_boxes", false);
    }
    head.grid = read_grid(columns, info.input, settings);
  }
  const auto is_none = [](const Datum& value) { return value.as_string() == "none"; };
  // Null if there is no such setting.
  const std::optional<bool> none = settings.optional("box_nms_thresh", is_none);
  if (!none.value_or(!dense)) {
    head.nms_threshold = settings.fraction("box_nms_thresh", form == Form::kYolo ? 0.7 : 0.45);
  }
  info.score_threshold = settings.fraction("box_score_thresh", queries      ? 0.5
                                                               : classifies ? 0
                                                                            : 0.25);
  const int64_t most = queries ? columns.count_boxes() : classifies ? 5 : 300;
  info.max_detections = settings.integer(
      "box_detections_per_img",
      most < 1 ? 300 : static_cast<int>(std::min<int64_t>(most, kMostBoxes)), 1, kMostBoxes);
  head.most = info.max_detections;
}

OutputTables cut_tables(GraphTail& tail, const OutputColumns& columns, const ValueIds& outputs) {
  if (columns.find(Field::kBox) == nullptr) {
    // Each of a classifier's classes has all that the network saw as its box.
    const ValueId scores = tail.node(Cast{}, {outputs[columns.scores().output]});
    return {
        {tail.floats({1, 1, 4}, {0, 0, 1, 1}), tail.node(Unsqueeze{}, {scores, tail.list({1})})}};
  }
  std::vector<std::optional<ValueId>> tables(outputs.size());
  const auto cut = [&](Field part) -> std::optional<ValueId> {
    ValueIds pieces;
    for (const Columns& own : columns.all) {
      if (own.part != part) continue;
      std::optional<ValueId>& table = tables[own.output];
      if (!table) table = as_table(tail, columns, own, outputs[own.output]);
      const bool alone = std::ranges::count(columns.all, own.output, &Columns::output) == 1;
      const bool whole = own.count == own.width || (alone && own.first == 0 && own.width == kAny);
      pieces.push_back(whole ? *table
                             : tail.cut(*table, columns.transposed ? 1 : 2, own.first, own.count));
    }
    if (pieces.empty()) return std::nullopt;
    return pieces.size() == 1 ? pieces[0] : tail.node(Concat{columns.transposed ? 2 : 1}, pieces);
  };
  OutputTables result{{cut(Field::kBox).value_or(0), cut(columns.scores().part).value_or(0),
                       cut(Field::kObjectness), cut(Field::kLabel)},
                      cut(Field::kDetails)};
  if (const std::optional<ValueId> image = cut(Field::kImage); image && result.labels) {
    // A fixed batch is filled with copies of the first image, whose rows become padding.
    const ValueId is_first = tail.node(Compare{Compare::Kind::kEqual}, {*image, tail.scalar(0)});
    result.labels = tail.node(Where{}, {is_first, *result.labels, tail.scalar(-1)});
  }
  return result;
}

}  // namespace boxcar
