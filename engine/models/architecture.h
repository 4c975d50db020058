#pragma once

#include <string>

#include "engine/models/fpn.h"
#include "engine/models/graph_driver.h"

namespace boxcar {

/// The inputs of every detector's graph, in order.
struct DetectorInputs {
  ValueId images;      ///< f32 [N, 3, H, W], normalised and padded.
  ValueId sizes;       ///< i32 [N, 2]: height and width before padding.
  ValueId thresholds;  ///< As graph/ops/detection.h defines them.
  /// What an imported backbone makes of the images; empty if the builder is to make its own.
  std::vector<Level> levels;
};

/// Values on the way to the detections, to compare with the framework's.
struct Stages {
  ValueIds features;  ///< The backbone's maps.
  ValueIds regions;   ///< The outputs of Proposals, if the model has that.
};

/// What an architecture's builder has made.
struct Network {
  ValueIds detections;  ///< As graph/ops/detection.h defines them.
  int64_t classes = 0;  ///< How many label ids there are.
  Stages stages;
};

/// Each builder reads its settings, and fills in `info`'s architecture, input sizes, threshold and
/// most detections.
Network build_faster_rcnn(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                          DetectorInfo& info);
Network build_detectron2(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                         DetectorInfo& info);
Network build_detr(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                   DetectorInfo& info);

/// A weight's name as the builder knows it, from any name that it has had in its framework.
std::string faster_rcnn_weight_name(std::string name);
std::string detr_weight_name(std::string name);

struct DetectorGraph {
  Graph graph;
  DetectorInfo info;
  std::unique_ptr<const GraphDriver> driver;
  Stages stages;
};

/// Recognises the architecture and builds it. With `strict`, an assumed setting is an error. A
/// `backbone` stands in for the one that the weights would have, and loses its graph.
///
/// Weights that it leaves over are an error, unless they come from a quantized folder. Earlier
/// releases kept such weights there, and the folder was calibrated and measured without them.
DetectorGraph build_detector_graph(NamedTensors tensors, Settings settings, bool strict,
                                   OnnxModel* backbone = nullptr, bool is_quantized = false);

}  // namespace boxcar
