#include "engine/models/detections.h"

namespace boxcar {

std::vector<Detections> Detections::from_outputs(const std::vector<Tensor>& outputs) {
  std::vector<Detections> images;
  for (const int32_t count : outputs[3].values<int32_t>()) {
    const int64_t first = std::ssize(images) * outputs[1].dim(1);
    Detections& found = images.emplace_back();
    for (int64_t row = first; row < first + count; ++row) {
      const float* box = outputs[0].as<float>() + 4 * row;
      found.boxes.push_back({box[0], box[1], box[2], box[3]});
    }
    const float* scores = outputs[1].as<float>() + first;
    found.scores.assign(scores, scores + count);
    const int32_t* label_ids = outputs[2].as<int32_t>() + first;
    found.label_ids.assign(label_ids, label_ids + count);
  }
  return images;
}

void Detections::keep_best(size_t most) {
  for_each_column(*this, [most](ColumnName, auto& column) {
    if (column.size() > most) column.resize(most);
  });
}

void Detections::move_to_original(const WayBack& way_back) {
  for (Corners& box : boxes) box = way_back.to_original(box);
}

void Detections::name_labels(const std::vector<std::string>& names) {
  labels.clear();
  labels.reserve(size());
  for (const int32_t id : label_ids) labels.push_back(names.at(id));
}

}  // namespace boxcar
