// The YOLOv5 repository's metadata has only the stride and the classes. Its head, which YOLOv7
// shares, is also known without: it decodes maps of [images, anchors, rows, columns, numbers].

#include <algorithm>

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {
namespace {

bool decodes_anchors(const Export& file) {
  const Export::Output& output = file.outputs()[0];
  const auto is_decoded_map = [&](size_t rows) {
    if (file.op(rows) != "Reshape") return false;
    size_t map = file.inputs(rows)[0];
    if (file.shape(map).size() != 5) return false;
    // Centres and sizes are joined with the scores, or written over them. Forks that find faces or
    // poses have points there too, which get no sigmoid.
    if (file.op(map) == "Concat") {
      const std::vector<size_t> parts = file.inputs(map);
      return parts.size() == 3 && file.op(file.origin(parts[2])) == "Sigmoid";
    }
    if (file.op(map) != "ScatterND") return false;
    while (file.op(map) == "ScatterND") map = file.inputs(map)[0];
    return file.op(map) == "Sigmoid";
  };
  // It squares a size, where Darknet's heads take the exponential.
  return output.shape.size() == 3 && file.op(output.value) == "Concat" && file.has("Pow") &&
         !file.has("Exp") && count_prototypes(file) == 0 &&
         std::ranges::all_of(file.inputs(output.value), is_decoded_map);
}

Finding classifier() {
  const Datum square = Datum::map({"size"}, {Datum::string("square")});
  return {"yolov5",
          "classifier",
          {},
          {{"transforms", Datum::list({Datum::map({"center_crop"}, {square})})},
           {"resize", "stretch"},
           {"fixed_size", Datum::numbers({224, 224})},
           {"interpolation", "opencv-linear"}}};
}

}  // namespace

std::optional<Finding> recognise_yolov5(const Export& file) {
  const Shape& shape = file.outputs()[0].shape;
  const std::optional<int64_t> classes = file.named_classes();
  Finding detector{"yolov5", "yolov5"};
  if (!classes) return decodes_anchors(file) ? std::optional(detector) : std::nullopt;
  if (!file.metadata("task").empty() || file.has("NonMaxSuppression")) return std::nullopt;
  if (shape == Shape{file.images().batch, *classes}) return classifier();
  const bool fits = shape.size() == 3 && shape[2] == 5 + *classes + count_prototypes(file);
  if (count_prototypes(file) > 0) detector.found.emplace_back("output_details", "masks");
  return fits ? std::optional(detector) : std::nullopt;
}

}  // namespace boxcar
