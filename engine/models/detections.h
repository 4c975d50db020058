#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/input/way_back.h"
#include "engine/masks/mask_rules.h"
#include "engine/models/detail_spec.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

/// Each is x, y and a score.
using Keypoints = std::vector<std::array<float, 3>>;
/// The centre's x and y, the width, the height and radians.
using RotatedBox = std::array<float, 5>;

Corners upright_around(const RotatedBox& box);

/// From 1. Empty until the track is confirmed.
using TrackId = std::optional<int64_t>;

struct ColumnName {
  const char* field;   ///< Of one detection, in JSON and in the proto.
  const char* output;  ///< Of the whole column, in the Open Inference Protocol.
};

/// What was found in one image, by columns, best first. A column has a row for each detection, or
/// is empty. Every protocol writes the columns that for_each_column() lists.
struct Detections {
  /// One for each image, from a graph's boxes, scores, label ids and counts, and then its details
  /// as finish_detections() orders them. The masks may be left out.
  static std::vector<Detections> from_outputs(const std::vector<Tensor>& outputs,
                                              const DetailSpec& details = {}, Size padded = {});
  /// How many of a graph's first outputs that takes.
  static size_t count_outputs(const DetailSpec& details, bool with_masks);

  size_t size() const { return scores.size(); }
  bool empty() const { return scores.empty(); }

  void keep_best(size_t most);
  /// Keeps the rows whose flag is not 0, in their order.
  void keep_rows(std::span<const char> kept);
  /// Uses up `mask_source`, and fills `masks` or `polygons` at the original's size. It comes before
  /// move_to_original(). Memory has been `reserved` for so many masks. As in Ultralytics, one of
  /// its detections whose mask is empty is dropped.
  void make_masks(const WayBack& way_back, MaskFormat format, int64_t reserved);
  /// Moves the boxes and the keypoints.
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
    visit(ColumnName{"mask", "masks"}, self.masks);
    visit(ColumnName{"polygons", "polygons"}, self.polygons);
    visit(ColumnName{"keypoints", "keypoints"}, self.keypoints);
    visit(ColumnName{"rotated_box", "rotated_boxes"}, self.rotated_boxes);
    visit(ColumnName{"track_id", "track_ids"}, self.track_ids);
  }

  std::vector<Corners> boxes;
  std::vector<float> scores;
  std::vector<int32_t> label_ids;
  std::vector<std::string> labels;
  std::vector<Mask> masks;
  std::vector<Polygons> polygons;
  std::vector<Keypoints> keypoints;
  std::vector<RotatedBox> rotated_boxes;
  std::vector<TrackId> track_ids;

  MaskSource mask_source;  ///< No column, and of no kind unless masks are yet to be made.
};

}  // namespace boxcar
