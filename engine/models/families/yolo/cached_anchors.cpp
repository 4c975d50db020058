#include "engine/models/families/yolo/cached_anchors.h"

#include <algorithm>
#include <cmath>

#include "engine/base/error.h"
#include "engine/formats/pytorch/pickled_datum.h"

namespace boxcar::yolo {

Datum describe_cached_anchors(const Pickled& head, TorchFile& file) {
  const Datum shapes = to_datum(head.attribute("shapes"), file);
  const Datum dynamic = to_datum(head.attribute("dynamic"), file);
  if (!shapes.is_list() || shapes.as_list().empty() || (!dynamic.is_null() && dynamic.as_bool()))
    return {};
  const Tensor stored = file.read({{"anchors", &head.attribute("anchors")}}).at("anchors");
  std::span<const float> logits = stored.values<const float>();

  std::vector<Datum> maps;
  maps.reserve(shapes.as_list().size());
  for (const Datum& shape : shapes.as_list()) {
    require(shape.as_list().size() == 2, "its `shapes` are not pairs");
    const auto height = static_cast<size_t>(shape.as_list()[0].as_int(1, kMaxImageSide));
    const auto width = static_cast<size_t>(shape.as_list()[1].as_int(1, kMaxImageSide));
    require(height * width * 4 <= logits.size(), "its `anchors` are fewer than its `shapes` say");
    std::vector<double> columns(width);
    std::vector<double> rows(height);
    double side = 0;
    for (size_t cell = 0; cell < height * width; ++cell, logits = logits.subspan(4)) {
      if (!std::isfinite(logits[0] + logits[1] + logits[2])) continue;
      const auto share = [&](size_t i) { return 1 / (1 + std::exp(-double{logits[i]})); };
      columns[cell % width] = share(0);
      rows[cell / width] = share(1);
      side = share(2);
    }
    maps.push_back(
        Datum::list({Datum::numbers(columns), Datum::numbers(rows), Datum::number(side)}));
  }
  return Datum::list(std::move(maps));
}

std::optional<Tensor> cached_proposals(const Datum& described, std::span<const Size> maps) {
  if (described.as_list().size() != maps.size()) return std::nullopt;
  const auto share = [](const Datum& value) { return static_cast<float>(value.as_number(0, 1)); };
  std::vector<float> boxes;
  for (size_t i = 0; i < maps.size(); ++i) {
    const std::vector<Datum>& map = described.as_list()[i].as_list();
    require(map.size() == 3, "expected a map's columns, rows and side");
    if (std::ssize(map[0].as_list()) != maps[i].width ||
        std::ssize(map[1].as_list()) != maps[i].height) {
      return std::nullopt;
    }
    for (const Datum& row : map[1].as_list()) {
      for (const Datum& column : map[0].as_list()) {
        std::array box = {share(column), share(row), share(map[2]), share(map[2])};
        if (std::ranges::min(box) == 0) box = {};
        boxes.insert(boxes.end(), box.begin(), box.end());
      }
    }
  }
  return Tensor::floats({std::ssize(boxes) / 4, 4}, boxes);
}

}  // namespace boxcar::yolo
