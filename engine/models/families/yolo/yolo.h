#pragma once

#include "engine/models/families/family.h"

// The checkpoints of Ultralytics' package and of the older YOLOv5 repository. A YAML file can
// arrange their layers in any way, so the graph follows the pickled modules, which the reader keeps
// as plain data in the setting `modules`.

namespace boxcar::yolo {

Family family();

BuildNetwork build;
ReadPickledModel read_pickled;

/// Whether it is a list of layers that each say which others they read.
bool is_pickled_model(const Pickled& module);

}  // namespace boxcar::yolo
