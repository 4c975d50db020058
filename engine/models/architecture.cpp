#include "engine/models/architecture.h"

#include <utility>

#include "engine/models/built_driver.h"
#include "engine/models/common_settings.h"
#include "engine/models/onnx/onnx_backbone.h"
#include "engine/models/recognition.h"

namespace boxcar {
namespace {

auto builder_of(Family family) {
  if (family == Family::kDetr) return build_detr;
  return family == Family::kDetectron2 ? build_detectron2 : build_faster_rcnn;
}

}  // namespace

DetectorGraph build_detector_graph(NamedTensors tensors, Settings settings, bool strict,
                                   OnnxModel* backbone) {
  Weights weights(std::move(tensors));
  const Family family = recognise(weights);
  refuse_foreign_settings(settings, family);

  require(backbone == nullptr || family == Family::kFasterRcnn,
          "backbone: only torchvision's Faster R-CNN takes one from ONNX; remove it");

  GraphBuilder graph;
  // The example is of a usual size, since a backend chooses its algorithms by it. An imported graph
  // needs two images, to show which of its tensors have an axis for them.
  const int64_t images = backbone != nullptr ? 2 : 1;
  DetectorInputs inputs = {graph.input("images", f32({images, 3, 512, 512})),
                           graph.input("sizes", i32({images, 2})),
                           graph.input("thresholds", f32({images}))};
  if (backbone != nullptr) {
    inputs.levels =
        with_context("backbone", [&] { return join_backbone(graph, *backbone, inputs.images); });
  }
  SettingsReader reader(settings);
  Layers nn(graph, weights, reader);
  DetectorInfo info;
  Network network = builder_of(family)(nn, reader, inputs, info);
  if (reader.has("class_agnostic_nms_thresh")) {
    const NmsAcrossClasses nms{reader.fraction("class_agnostic_nms_thresh", 0)};
    network.detections = graph.nodes("class_agnostic_nms", nms, network.detections);
  }
  read_input(reader, info.input);
  info.labels = read_labels(reader, family, network.classes);

  if (strict) refuse_assumptions(settings, info.architecture);
  if (const std::vector<std::string> unused = weights.unused(); !unused.empty()) {
    info.warnings.push_back(cat("weights that the detector does not use: ", join_some(unused)));
  }
  info.parameters = weights.taken_elements() + (backbone != nullptr ? backbone->parameters : 0);
  info.settings = std::move(settings);
  return {std::move(graph).finish(network.detections), std::move(info), make_built_driver(),
          network.stages};
}

}  // namespace boxcar
