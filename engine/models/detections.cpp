#include "engine/models/detections.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "engine/base/error.h"
#include "engine/masks/make_masks.h"

namespace boxcar {
namespace {

constexpr size_t kBoxOutputs = 4;

/// `count` of a tensor's rows, from the `first`. Each is a `Row`.
template <class Row>
std::vector<Row> rows_of(const Tensor& tensor, int64_t first, int64_t count) {
  std::vector<Row> rows(count);
  if (count > 0)
    std::memcpy(rows.data(), tensor.as<std::byte>() + first * sizeof(Row), count * sizeof(Row));
  return rows;
}

/// A rotated box is not clipped.
RotatedBox to_original(const RotatedBox& box, const WayBack& way_back) {
  const Affine& all = way_back.affine;
  const Affine& outer = way_back.letterbox ? way_back.letterbox->to_original : all;
  // A letterbox's two scales differ only by rounding. Ultralytics gives one to each side, whichever
  // way the box points.
  const float width = box[2] * (all.scale_x / outer.scale_x);
  const float height = box[3] * (all.scale_y / outer.scale_y);
  // Any other stretch shears it. It then keeps its area, and the side that its angle is of.
  const float cos = std::cos(box[4]);
  const float sin = std::sin(box[4]);
  const bool shears = outer.scale_x != outer.scale_y;
  const float along = shears ? std::hypot(cos * outer.scale_x, sin * outer.scale_y) : outer.scale_x;
  const float turned = std::atan2((outer.scale_y - outer.scale_x) * sin * cos,
                                  outer.scale_x * cos * cos + outer.scale_y * sin * sin);
  return {all.x(box[0]), all.y(box[1]), width * along,
          height * (outer.scale_x * outer.scale_y / along), box[4] + turned};
}

}  // namespace

Corners upright_around(const RotatedBox& box) {
  const auto [x, y, width, height, angle] = box;
  const float cos = std::abs(std::cos(angle));
  const float sin = std::abs(std::sin(angle));
  const float across = (std::abs(width) * cos + std::abs(height) * sin) / 2;
  const float down = (std::abs(width) * sin + std::abs(height) * cos) / 2;
  return {x - across, y - down, x + across, y + down};
}

size_t Detections::count_outputs(const DetailSpec& details, bool with_masks) {
  const size_t masks = details.masks == MaskKind::kNone ? 0 : has_prototypes(details.masks) ? 2 : 1;
  return kBoxOutputs + (details.keypoints > 0 ? 1 : 0) + (details.rotated_boxes ? 1 : 0) +
         (with_masks ? masks : 0);
}

std::vector<Detections> Detections::from_outputs(const std::vector<Tensor>& outputs,
                                                 const DetailSpec& details, Size padded) {
  const int64_t capacity = outputs[1].dim(1);
  std::vector<Detections> images;
  images.reserve(outputs[3].dim(0));
  for (const int32_t count : outputs[3].values<int32_t>()) {
    const int64_t image = std::ssize(images);
    const int64_t first = image * capacity;
    Detections& found = images.emplace_back();
    found.boxes = rows_of<Corners>(outputs[0], first, count);
    found.scores = rows_of<float>(outputs[1], first, count);
    found.label_ids = rows_of<int32_t>(outputs[2], first, count);

    size_t next = kBoxOutputs;
    if (const int64_t each = details.keypoints; each > 0) {
      const Tensor& points = outputs.at(next++);
      require(points.shape() == Shape{outputs[1].dim(0), capacity, each, 3},
              "the model gave keypoints of ", to_string(points.shape()), ", and not ", each,
              " for each detection");
      found.keypoints.reserve(count);
      for (int64_t row = first; row < first + count; ++row)
        found.keypoints.push_back(rows_of<Keypoints::value_type>(points, row * each, each));
    }
    if (details.rotated_boxes) {
      found.rotated_boxes = rows_of<RotatedBox>(outputs.at(next++), first, count);
      std::ranges::transform(found.rotated_boxes, found.boxes.begin(), upright_around);
    }
    if (next < outputs.size() && details.masks != MaskKind::kNone) {
      const Tensor prototypes = has_prototypes(details.masks) ? outputs.at(next + 1) : Tensor();
      found.mask_source = {details.masks, outputs[next], prototypes, padded, image};
    }
  }
  return images;
}

void Detections::keep_best(size_t most) {
  for_each_column(*this, [most](ColumnName, auto& column) {
    if (column.size() > most) column.resize(most);
  });
}

void Detections::make_masks(const WayBack& way_back, MaskFormat format, int64_t reserved) {
  const MaskSource source = std::exchange(mask_source, {});
  if (source.kind == MaskKind::kNone || format == MaskFormat::kNone) return;
  MadeMasks made = boxcar::make_masks(source, boxes, way_back, format, reserved);
  masks = std::move(made.masks);
  polygons = std::move(made.polygons);
  if (source.kind != MaskKind::kUltralytics) return;
  for (char& flag : made.is_empty) flag = flag == 0 ? 1 : 0;
  keep_rows(made.is_empty);
}

void Detections::keep_rows(std::span<const char> kept) {
  for_each_column(*this, [&](ColumnName, auto& column) {
    size_t count = 0;
    for (size_t row = 0; row < column.size(); ++row) {
      if (kept[row] != 0) std::swap(column[count++], column[row]);
    }
    column.resize(count);
  });
}

void Detections::move_to_original(const WayBack& way_back) {
  for (Corners& box : boxes) box = way_back.to_original(box);
  for (Keypoints& points : keypoints) {
    for (auto& [x, y, score] : points) {
      const Corners moved = way_back.to_original({x, y, x, y});
      x = moved[0];
      y = moved[1];
    }
  }
  for (RotatedBox& box : rotated_boxes) box = to_original(box, way_back);
  std::ranges::transform(rotated_boxes, boxes.begin(), upright_around);
}

void Detections::name_labels(const std::vector<std::string>& names) {
  labels.clear();
  labels.reserve(size());
  for (const int32_t id : label_ids) labels.push_back(names.at(id));
}

}  // namespace boxcar
