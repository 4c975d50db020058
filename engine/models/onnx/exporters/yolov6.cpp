// Meituan's YOLOv6 has no objectness, but puts a column of ones where YOLOv5 has it. Its layers
// have YOLOX's names, and other projects name the results of an NMS as it does, so neither tells
// alone.

#include <algorithm>

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {
namespace {

/// Centres and sizes times the strides, a constant, and the classes' scores.
bool is_plain_table(const Export& file, size_t table) {
  const std::vector<size_t> parts = file.inputs(table);
  if (file.op(table) != "Concat" || parts.size() != 3 || file.op(parts[0]) != "Mul") return false;
  const std::vector<std::string_view> halves = file.input_ops(file.inputs(parts[0])[0]);
  return halves.size() == 2 && (halves[0] == "Div" || halves[0] == "Mul") && halves[1] == "Sub" &&
         file.op(file.origin(parts[1])).empty() && file.op(parts[2]) == "Transpose";
}

/// With --with-preprocess, the graph starts by picking the image's channels in reverse.
bool swaps_channels(const Export& file) {
  const Export::Images& images = file.images();
  const Shape image = {images.batch, 3, images.size.height, images.size.width};
  return std::ranges::any_of(file.results_of("Gather"),
                             [&](size_t picked) { return file.shape(picked) == image; });
}

}  // namespace

std::optional<Finding> recognise_yolov6(const Export& file) {
  if (!file.has_weight("detect.cls_preds.") || !file.has_weight("detect.reg_preds.")) {
    return std::nullopt;
  }
  if (file.outputs().size() == 1 && is_plain_table(file, file.outputs()[0].value)) {
    return Finding{"yolov6", "yolov5", {}, {{"box_score_thresh", 0.4}}};
  }
  const std::vector<std::string> names = {"det_boxes", "det_scores", "det_classes"};
  if (!file.has_outputs(names) || !file.has("NonMaxSuppression")) return std::nullopt;
  Finding finding{"yolov6",
                  "boxes",
                  {{"output_names", Datum::strings(names)}},
                  {{"resize", "letterbox"}, {"image_mean", 0}, {"image_std", 1}}};
  if (swaps_channels(file)) finding.found.emplace_back("channel_order", "bgr");
  return finding;
}

}  // namespace boxcar
