// For each feature map, YOLOX joins a bare convolution for the boxes with the sigmoids of two more,
// for objectness and classes. It decodes the boxes only if exported with --decode_in_inference.

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {

std::optional<Finding> recognise_yolox(const Export& file) {
  const Export::Output& output = file.outputs()[0];
  if (file.outputs().size() != 1 || output.shape.size() != 3) return std::nullopt;
  std::vector<double> strides;
  int64_t cells = 0;
  for (const size_t map : file.results_of("Concat")) {
    const Shape shape = file.shape(map);
    if (file.input_ops(map) != std::vector<std::string_view>{"Conv", "Sigmoid", "Sigmoid"} ||
        shape.size() != 4 || shape[1] != output.shape[2] || shape[2] == 0 ||
        file.shape(file.inputs(map)[0]) != Shape{shape[0], 4, shape[2], shape[3]}) {
      continue;
    }
    const int64_t stride = file.images().size.height / shape[2];
    strides.push_back(static_cast<double>(stride));
    cells += shape[2] * shape[3];
  }
  if (strides.empty() || cells != output.shape[1]) return std::nullopt;

  Finding finding{"yolox",
                  "custom",
                  {columns({{output.name, {"box", "objectness", "class_scores"}}})},
                  {{"resize", "letterbox_top_left"},
                   {"fixed_size", Datum::numbers({640, 640})},
                   {"channel_order", "bgr"},
                   {"rescale_factor", 1},
                   {"image_mean", 0},
                   {"image_std", 1},
                   {"box_nms_thresh", 0.45},
                   {"box_score_thresh", 0.3}}};
  if (file.op(output.value) == "Transpose" && !file.has("Exp")) {
    finding.found.insert(finding.found.end(),
                         {{"grid_coding", "yolox"}, {"grid_strides", Datum::numbers(strides)}});
    return finding;
  }
  // Its own decoding writes in place, or joins centres, sizes and the rest.
  if (!file.has("Exp") ||
      (file.op(output.value) != "ScatterND" &&
       file.input_ops(output.value) != std::vector<std::string_view>{"Mul", "Mul", "Slice"})) {
    return std::nullopt;
  }
  finding.found.emplace_back("box_format", "cxcywh");
  return finding;
}

}  // namespace boxcar
