#include "engine/models/architecture.h"

#include <utility>

#include "engine/models/built_driver.h"
#include "engine/models/common_settings.h"
#include "engine/models/onnx/onnx_backbone.h"
#include "engine/models/recognition.h"
#include "engine/models/spare_weights.h"

namespace boxcar {
namespace {

auto builder_of(Family family) {
  if (family == Family::kDetr) return build_detr;
  return family == Family::kDetectron2 ? build_detectron2 : build_faster_rcnn;
}

}  // namespace

DetectorGraph build_detector_graph(NamedTensors tensors, Settings settings, bool strict,
                                   OnnxModel* backbone, bool is_quantized) {
  drop_ignored_weights(tensors, settings);
  Weights weights(std::move(tensors));
  DetectorInfo info;
  const Family family = recognise(weights, info.warnings);
  refuse_foreign_settings(settings, family);

  require(backbone == nullptr || family == Family::kFasterRcnn,
          "backbone: only torchvision's Faster R-CNN takes one from ONNX; remove it");

  GraphBuilder graph;
  // The example is of a usual size, since a backend chooses its algorithms by it. An imported graph
  // needs two images, to show which of its tensors have an axis for them.
  const int64_t images = backbone != nullptr ? 2 : 1;
  DetectorInputs inputs = {graph.input("images", f32({images, 3, 512, 512})),
                           graph.input("sizes", i32({images, 2})),
                           graph.input("thresholds", f32({images, 1}))};
  if (backbone != nullptr) {
    inputs.levels =
        with_context("backbone", [&] { return join_backbone(graph, *backbone, inputs.images); });
  }
  SettingsReader reader(settings);
  const bool knows_epsilon = reader.has("batch_norm_eps");
  Layers nn(graph, weights, reader);
  Network network = builder_of(family)(nn, reader, inputs, info);
  if (!is_quantized) refuse_unused(weights);
  if (!knows_epsilon && info.architecture == "fasterrcnn_resnet50_fpn") {
    info.warnings.emplace_back(
        "a state dict does not hold batch norm's epsilon, and 1e-5 was assumed; for a model that "
        "was built with torchvision's COCO weights (weights=\"DEFAULT\"), use "
        "--set batch_norm_eps=0");
  }
  if (reader.has("class_agnostic_nms_thresh")) {
    const NmsAcrossClasses nms{reader.fraction("class_agnostic_nms_thresh", 0)};
    network.detections = graph.nodes("class_agnostic_nms", nms, network.detections);
  }
  read_input(reader, info.input);
  info.labels = read_labels(reader, family, network.classes);

  if (strict) refuse_assumptions(settings, info.architecture);
  info.parameters = weights.taken_elements() + (backbone != nullptr ? backbone->parameters : 0);
  info.settings = std::move(settings);
  return {std::move(graph).finish(network.detections), std::move(info),
          make_built_driver(network.classes), network.stages};
}

}  // namespace boxcar
