#include "engine/models/onnx/candidates.h"

#include "engine/models/onnx/output_form.h"

namespace boxcar {
namespace {

constexpr const char* kUnnormalised = "image_mean: 0, image_std: 1";

class Candidates {
 public:
  explicit Candidates(const Export& file) : file_(file) {
    add_lists();
    add_queries();
    add_tables();
  }

  const std::string& text() const { return text_; }

 private:
  template <class... Parts>
  void add(const char* what, const Parts&... settings) {
    text_ += cat("\n  # ", what, "\n  {format: 1, output_form: ", settings..., '}');
  }
  std::string name(size_t output) const {
    return Datum::string(file_.outputs()[output].name).to_string();
  }
  std::string resize(const char* how) const {
    return cat("resize: ", how,
               file_.images().size_is_fixed ? "" : ", fixed_size: {width: 640, height: 640}");
  }

  void add_lists() {
    const std::vector<size_t> found = find_outputs(file_, Form::kBoxes);
    if (found.empty()) return;
    const std::string rest =
        cat("boxes, output_names: [", name(found[0]), ", ", name(found[1]), ", ", name(found[2]),
            "], ", resize("stretch"), ", ", kUnnormalised);
    add("Boxes as x1, y1, x2, y2 in pixels, with scores and labels", rest);
    add("Boxes as y1, x1, y2, x2 from 0 to 1, with scores and labels", rest,
        ", box_format: yxyx, normalized_boxes: true");
  }

  void add_queries() {
    const std::vector<size_t> found = find_outputs(file_, Form::kDetr);
    if (found.empty()) return;
    add("DETR, Table Transformer or YOLOS", "detr");
    add("RT-DETR or D-FINE", "rt_detr");
    add("Deformable or Conditional DETR",
        "rt_detr, resize: ", file_.images().size_is_fixed ? "stretch" : "shortest_edge",
        ", image_mean: [0.485, 0.456, 0.406], image_std: [0.229, 0.224, 0.225]",
        ", box_detections_per_img: 100");
    add("An SSD that decodes its boxes", "custom, output_columns: {", name(found[0]),
        ": [class_scores], ", name(found[1]), ": [box]}, background_class: first, ",
        "normalized_boxes: true, ", resize("stretch"), ", image_mean: 0.5, image_std: 0.5");
  }

  void add_tables() {
    const Export::Output& output = file_.outputs()[0];
    const Shape& shape = output.shape;
    if (!text_.empty() || output.dtype != DType::kF32) return;
    const bool selects = file_.has("NonMaxSuppression") || file_.has("TopK");
    if (shape.size() == 2 && shape[0] == file_.images().batch && !selects) {
      add("An ImageNet-style classifier", "classifier");
    }
    if (shape.size() == 2 && shape[1] == 7 && selects) {
      add("A YOLOv7 with its NMS", "custom, output_columns: {", name(0),
          ": [image, box, label, score]}, ", resize("letterbox"), ", ", kUnnormalised);
    }
    if (shape.size() != 3) return;
    if (shape[2] == 6) add("A YOLO that picks its own boxes, as v10 and 26 do", "yolo_end2end");
    if (selects) return;
    if (shape[1] > 4) add("A YOLO with a column for each box, as v8 and 11 have", "yolo");
    if (shape[2] <= 5) return;
    add("A YOLOv5 or v7, with a row for each box", "yolov5");
    const Size size = file_.images().size;
    if (shape[1] * 1024 != int64_t{size.height} * size.width * (16 + 4 + 1)) return;
    add("A YOLOX", "custom, output_columns: {", name(0), ": [box, objectness, class_scores]}, ",
        "grid_coding: yolox, grid_strides: [8, 16, 32], ", resize("letterbox_top_left"),
        ", channel_order: bgr, rescale_factor: 1, ", kUnnormalised);
  }

  const Export& file_;
  std::string text_;
};

}  // namespace

void refuse_to_guess(const Export& file) {
  const std::string start =
      cat("Boxcar cannot tell what the outputs (", file.describe_outputs(), ") mean");
  const Candidates candidates(file);
  require(!candidates.text().empty(), start,
          "; describe them with output_columns in model.yaml (see docs/onnx.md), or for plain "
          "tensors use `boxcar run`, or serve it with `output_form: tensors`");
  // One channel is as usual for sound and signals as for images.
  fail(file.images().channels == 3 ? Code::kUnsupported : Code::kInvalidArgument, start,
       ", since nothing shows which exporter made the file. Save the line that describes it as "
       "model.yaml beside it, and check its normalisation against your training. docs/onnx.md has "
       "the settings for any other head.",
       candidates.text(),
       "\n  # Plain tensors, for `boxcar serve`\n  {format: 1, output_form: tensors}");
}

}  // namespace boxcar
