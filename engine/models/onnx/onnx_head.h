#pragma once

#include "engine/models/detector.h"
#include "engine/models/onnx/output_columns.h"
#include "engine/models/parts/box_head.h"

// What turns an ONNX graph's outputs into detections, as its framework's own code does.

namespace boxcar {

/// How the scores are read. `classes` is 0 if the outputs have labels. `are_probabilities` says
/// that the graph has applied a softmax or a sigmoid itself.
BoxHead read_scoring(Form form, const OutputColumns& columns, bool are_probabilities,
                     SettingsReader& settings);

/// The rest of `head`, and the threshold and the cap in `info`, whose input and details are known.
void read_selection(Form form, const OutputColumns& columns, SettingsReader& settings,
                    BoxHead& head, DetectorInfo& info);

struct OutputTables : BoxTables {
  std::optional<ValueId> details;  ///< The columns after a YOLO's scores.
};

/// Cuts the parts out of `outputs`, which has a value for each of the file's.
OutputTables cut_tables(GraphTail& tail, const OutputColumns& columns, const ValueIds& outputs);

}  // namespace boxcar
