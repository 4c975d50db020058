#pragma once

#include "engine/models/families/network.h"
#include "engine/models/families/yolo/module.h"

// The last layer of a model. Each function adds it to the graph, on the maps that it reads, and
// fills in `info`'s details, threshold and most detections.

namespace boxcar::yolo {

struct HeadContext {
  SettingsReader& settings;
  const DetectorInputs& inputs;
  DetectorInfo& info;
};

using BuildHead = Network(Module& head, const ValueIds& maps, const HeadContext& context);

/// Ultralytics' heads, which measure a box from a cell's centre to its four sides.
BuildHead build_anchor_free_head;
/// The older YOLOv5's, which have anchors and an objectness.
BuildHead build_anchored_head;
BuildHead build_classifier;
/// RT-DETR's decoder.
BuildHead build_query_head;

/// The pixels from cell to cell of each of a head's `maps` maps.
std::vector<float> read_strides(const Module& head, size_t maps);

}  // namespace boxcar::yolo
