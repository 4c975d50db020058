#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/evaluation/coco_dataset.h"
#include "engine/models/detections.h"

// YOLO's labels: a text file for each photo, with a row for each object. A row has a class id and
// then a box, a polygon, a rotated box's corners, or a box with keypoints, all as shares of the
// photo's width and height.

namespace boxcar {

struct YoloRow {
  size_t line = 0;
  size_t class_id = 0;
  std::vector<double> numbers;
};

/// Ultralytics' `kpt_shape`.
struct YoloKeypointShape {
  size_t count = 0;
  size_t numbers_each = 3;  ///< x and y, and perhaps a visibility.

  size_t row_numbers() const { return 4 + count * numbers_each; }
};

/// An error names the line.
std::vector<YoloRow> parse_yolo_rows(std::string_view text);

/// For files that come with no `kpt_shape`, since a row does not say whether it has keypoints or a
/// polygon. They are keypoints if every long row fits the model's. Fails if they look like others.
YoloKeypointShape keypoint_shape_of(std::span<const std::vector<YoloRow>> files,
                                    size_t model_keypoints);

/// Whether a score or a track id, which predictions have, ends the row.
bool has_extra_column(const YoloRow& row, YoloKeypointShape keypoints);

/// Still in shares of the photo's sides, and with no area.
CocoDataset::Object to_object(const YoloRow& row, YoloKeypointShape keypoints);

/// Takes objects from shares to pixels, and gives them their areas.
void scale_to_pixels(std::vector<CocoDataset::Object>& objects, Size size);

/// A row for each detection, in the richest form that they have. `class_ids` has one for each.
/// A keypoint that scores less than `keypoint_threshold` is written as not labelled.
std::string yolo_text(const Detections& found, std::span<const size_t> class_ids, Size size,
                      float keypoint_threshold);

}  // namespace boxcar
