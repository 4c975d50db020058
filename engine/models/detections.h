#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/input/way_back.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

struct ColumnName {
  const char* field;   ///< Of one detection, in JSON and in the proto.
  const char* output;  ///< Of the whole column, in the Open Inference Protocol.
};

/// What was found in one image, by columns, best first. A column has a row for each detection, or
/// is empty. Every protocol writes the columns that for_each_column() lists.
struct Detections {
  /// One for each image, from a graph's boxes, scores, label ids and counts.
  static std::vector<Detections> from_outputs(const std::vector<Tensor>& outputs);

  size_t size() const { return scores.size(); }
  bool empty() const { return scores.empty(); }

  void keep_best(size_t most);
  void move_to_original(const WayBack& way_back);
  /// Fills `labels`. `names` is by label id.
  void name_labels(const std::vector<std::string>& names);

  /// Calls `visit(ColumnName, column)`, in the order of the wire. `self` may be const.
  template <class Self, class Visit>
  static void for_each_column(Self& self, const Visit& visit) {
    visit(ColumnName{"box", "boxes"}, self.boxes);
    visit(ColumnName{"score", "scores"}, self.scores);
    visit(ColumnName{"label_id", "label_ids"}, self.label_ids);
    visit(ColumnName{"label", "labels"}, self.labels);
  }

  std::vector<Corners> boxes;
  std::vector<float> scores;
  std::vector<int32_t> label_ids;
  std::vector<std::string> labels;
};

}  // namespace boxcar
