#include "engine/models/parts/box_grid.h"

#include <numeric>

namespace boxcar {
namespace {

int64_t cells(int side, int stride) { return (side + stride - 1) / stride; }

int64_t boxes_per_cell(const BoxGrid& grid, size_t map) {
  return grid.anchors.empty() ? 1 : std::ssize(grid.anchors[map]) / 2;
}

ValueId expected_distances(GraphTail& tail, ValueId logits, int bins) {
  std::vector<float> distances(bins);
  std::iota(distances.begin(), distances.end(), 0.0F);
  const ValueId sides = tail.node(Reshape{}, {logits, tail.list({0, 0, 4, bins})});
  const ValueId weighted =
      tail.node(Mul{}, {tail.node(Softmax{}, {sides}), tail.floats({bins}, distances)});
  return tail.node(Reduce{Reduce::Kind::kSum, /*keep_axes=*/false}, {weighted, tail.list({3})});
}

}  // namespace

int64_t BoxGrid::count_boxes() const {
  int64_t count = 0;
  for (size_t map = 0; map < strides.size(); ++map) {
    count += boxes_per_cell(*this, map) * cells(image.height, strides[map]) *
             cells(image.width, strides[map]);
  }
  return count;
}

ValueId BoxGrid::decode(GraphTail& tail, ValueId codes) const {
  std::vector<float> places;
  std::vector<float> steps;
  std::vector<float> sizes;
  for (size_t map = 0; map < strides.size(); ++map) {
    const int64_t across = cells(image.width, strides[map]);
    const int64_t area = across * cells(image.height, strides[map]);
    for (int64_t box = 0; box < boxes_per_cell(*this, map) * area; ++box) {
      const int64_t row = box % area / across;
      places.push_back(static_cast<float>(box % across) + offset);
      places.push_back(static_cast<float>(row) + offset);
      steps.push_back(static_cast<float>(strides[map]));
      if (anchors.empty()) continue;
      sizes.insert(sizes.end(), {anchors[map][box / area * 2], anchors[map][box / area * 2 + 1]});
    }
  }
  const int64_t count = std::ssize(steps);
  const ValueId place = tail.floats({count, 2}, places);
  const ValueId step = tail.floats({count, 1}, steps);
  const auto times = [&](ValueId a, ValueId b) { return tail.node(Mul{}, {a, b}); };

  if (bins > 1) codes = expected_distances(tail, codes, bins);
  if (coding == Coding::kYoloV5) {
    codes = times(tail.node(Activate{Activation::kSigmoid}, {codes}), tail.scalar(2));
  }
  ValueId first = tail.cut(codes, 2, 0, 2);
  ValueId second = tail.cut(codes, 2, 2, 2);
  if (coding == Coding::kDistances) {
    first = tail.node(Binary{Binary::Kind::kSub}, {place, first});
    second = times(tail.node(Add{}, {second, place}), step);
  } else {
    first = tail.node(Add{}, {first, place});
    second = coding == Coding::kYolox
                 ? times(tail.node(Unary{Unary::Kind::kExp}, {second}), step)
                 : times(times(second, second), tail.floats({count, 2}, sizes));
  }
  return tail.node(Concat{2}, {times(first, step), second});
}

}  // namespace boxcar
