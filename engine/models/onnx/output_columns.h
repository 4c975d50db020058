#pragma once

#include "engine/models/onnx/output_form.h"

namespace boxcar {

/// What some of an output's numbers say of each box.
enum class Field { kBox, kObjectness, kClassScores, kScore, kLabel, kImage, kDetails };

/// Where a part lies.
struct Columns {
  Field part = Field::kBox;
  size_t output = 0;  ///< Among the file's.
  Shape shape;        ///< That output's, at the example.
  int64_t width = 1;  ///< All its columns, or kAny.
  int64_t first = 0;
  int64_t count = 1;
  bool is_list = false;  ///< It has no axis for its one column.
};

/// Which output holds what. A part that is in several outputs has some of the boxes in each.
struct OutputColumns {
  /// The first with that part, or null.
  const Columns* find(Field part) const;
  const Columns& scores() const;
  /// For each image, or kAny.
  int64_t count_boxes() const;

  std::vector<Columns> all;
  bool batched = true;      ///< Whether the outputs have an axis for the batch.
  bool transposed = false;  ///< The columns come before the boxes.
};

/// From `output_columns`, or for any other form than kCustom, from `output_names`. A YOLO's table
/// ends in so many columns of `details`.
OutputColumns read_output_columns(const Export& file, Form form, int64_t details,
                                  SettingsReader& settings);

}  // namespace boxcar
