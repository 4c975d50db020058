#include "engine/models/detector_graph.h"

#include <utility>

#include "engine/models/built_driver.h"
#include "engine/models/checkpoint/recognition.h"
#include "engine/models/checkpoint/spare_weights.h"
#include "engine/models/families/network.h"
#include "engine/models/onnx/onnx_backbone.h"
#include "engine/models/parts/box_head.h"
#include "engine/models/parts/requested_nms.h"
#include "engine/models/settings/coco_labels.h"

namespace boxcar {

DetectorGraph build_detector_graph(NamedTensors tensors, Settings settings, bool strict,
                                   OnnxModel* backbone, bool is_quantized) {
  drop_ignored_weights(tensors, settings);
  Weights weights(std::move(tensors));
  DetectorInfo info;
  const Family& family = recognise(weights, settings, info.warnings);
  SettingKeys keys = checkpoint_keys();
  keys.insert(keys.end(), family.settings.begin(), family.settings.end());
  refuse_foreign_settings(settings, keys, family.name);
  require(backbone == nullptr || family.takes_onnx_backbone, "backbone: ", family.name,
          " takes none from ONNX; remove it");

  GraphBuilder graph;
  // The example is of a usual size, since a backend chooses its algorithms by it. An imported graph
  // needs two images, to show which of its tensors have an axis for them.
  const int64_t images = backbone != nullptr ? 2 : 1;
  DetectorInputs inputs = {graph.input("images", f32({images, 3, 512, 512})),
                           graph.input("sizes", i32({images, 2})),
                           graph.input("thresholds", f32({images, 1}))};
  const ValueId overlaps = graph.input("overlaps", f32({images}));
  if (backbone != nullptr) {
    inputs.levels =
        with_context("backbone", [&] { return join_backbone(graph, *backbone, inputs.images); });
  }
  SettingsReader reader(settings);
  Layers nn(graph, weights, reader);
  const Network network = family.build(nn, reader, inputs, info);
  GraphTail tail(graph.graph(), "class_agnostic_nms");
  const ValueIds outputs =
      finish_detections(tail, network.detections, read_nms_across_classes(reader), network.details);
  info.takes_nms_threshold = connect_requested_nms(graph.graph(), overlaps);
  if (!is_quantized) refuse_unused(weights);
  read_keypoint_names(reader, info.details);
  read_input(reader, info.input);
  info.labels = read_labels(reader, family.background_label, network.classes);
  // COCO's ids from 0 to 90 start with a background, whatever the family.
  info.first_label_is_class =
      family.background_label == BackgroundLabel::kLeftOut && info.labels != coco_labels();

  if (strict) refuse_assumptions(settings, info.architecture);
  info.parameters = weights.taken_elements() + (backbone != nullptr ? backbone->parameters : 0);
  info.settings = std::move(settings);
  auto driver = make_built_driver(network.classes, info.input.four_channels);
  return {std::move(graph).finish(outputs), std::move(info), std::move(driver), network.stages};
}

}  // namespace boxcar
