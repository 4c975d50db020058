#include "engine/masks/mask_rules.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace boxcar {
namespace {

/// Bilinear, among `count` cells whose centres are at whole numbers.
Taps between(double position, int count) {
  position = std::clamp<double>(position, 0, count - 1);
  const auto first = static_cast<int>(position);
  const auto share = static_cast<float>(position - first);
  return {first, {1 - share, share, 0}};
}

/// The pixels from `from` up to `to` that an image's side has, with `taps_at(a pixel's centre)`.
template <class TapsAt>
MaskAxis axis_of(double from, double to, int side, const TapsAt& taps_at) {
  if (!(from < to)) return {};
  const auto pixel = [side](double edge) {
    return static_cast<int>(std::clamp<double>(std::ceil(edge), 0, side));
  };
  MaskAxis axis{pixel(from)};
  const int end = pixel(to);
  axis.pixels.reserve(end - axis.first_pixel);
  for (int at = axis.first_pixel; at < end; ++at) axis.pixels.push_back(taps_at(at + 0.5));
  return axis;
}

/// Fills in the cells that the mask's axes reach, from `cell_at(column, row)`.
template <class CellAt>
void fill_cells(SoftMask& mask, const CellAt& cell_at) {
  if (!mask.has_pixels()) return;
  const int columns = mask.across.cells();
  const int rows = mask.down.cells();
  mask.cells.resize(static_cast<size_t>(columns) * rows);
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      mask.cells[static_cast<size_t>(column) * rows + row] =
          cell_at(mask.across.first_cell() + column, mask.down.first_cell() + row);
    }
  }
}

// Masks from prototypes.

/// Along one axis: the prototypes are enlarged `factor` times, and `count` of those cells from
/// `first` on are stretched over the original from `start`, for `extent` pixels.
struct Stretch {
  Taps operator()(double centre) const {
    const Taps fine = between((centre - start) / extent * count - 0.5, count);
    const auto coarse = [&](int i) {
      return between((first + fine.first + i + 0.5) / factor - 0.5, cells);
    };
    Taps taps{coarse(0).first};
    for (const int i : {0, 1}) {
      const Taps one = coarse(i);
      for (const int j : {0, 1})
        taps.weights[one.first - taps.first + j] += fine.weights[i] * one.weights[j];
    }
    return taps;
  }

  int cells = 1;
  int factor = 1;
  int first = 0;
  int count = cells;
  double start = 0;
  double extent = 1;
};
using Stretches = std::array<Stretch, 2>;  // Across, and down.

double gain_of(Size outer, Size image) {
  return std::min(outer.height / static_cast<double>(image.height),
                  outer.width / static_cast<double>(image.width));
}

/// Ultralytics cuts a letterbox's border off the prototypes in whole cells. So it first enlarges
/// them, by up to their stride, until the border is a whole number of cells on each side.
Stretches without_border(Size cells, Size image) {
  constexpr int kStride = 4;
  const auto border = [&](int factor) {
    const Size outer = {factor * cells.height, factor * cells.width};
    const double gain = gain_of(outer, image);
    const auto inner = [&](int side) {
      return std::max(static_cast<int>(std::nearbyint(side * gain)), 1);
    };
    return Size{outer.height - inner(image.height), outer.width - inner(image.width)};
  };
  const auto [rows, columns] = border(kStride);
  const int factor = kStride / std::gcd(std::gcd(kStride, std::gcd(rows, columns)),
                                        std::gcd(rows / 2, columns / 2));
  const auto along = [&](int all, int cut) {
    return Stretch{all, factor, cut / 2, factor * all - cut};
  };
  return {along(cells.width, border(factor).width), along(cells.height, border(factor).height)};
}

/// The older YOLOv5 rounds both ends of what it keeps down.
Stretches without_yolov5_border(Size cells, Size image) {
  const double gain = gain_of(cells, image);
  const auto along = [&](int all, int side) {
    const double border = (all - side * gain) / 2;
    const auto first = static_cast<int>(border);
    return Stretch{all, 1, first, std::max(static_cast<int>(all - border) - first, 1)};
  };
  return {along(cells.width, image.width), along(cells.height, image.height)};
}

Stretches place_prototypes(const MaskSource& source, Size cells, const WayBack& way_back) {
  const auto& letterbox = way_back.letterbox;
  Stretches both = {Stretch{cells.width}, Stretch{cells.height}};
  if (letterbox) {
    both = source.kind == MaskKind::kYoloV5 ? without_yolov5_border(cells, letterbox->image)
                                            : without_border(cells, letterbox->image);
  }
  const Size covered = letterbox ? letterbox->image : source.padded;
  const Affine& affine = letterbox ? letterbox->to_original : way_back.affine;
  both[0].start = affine.x(0);
  both[0].extent = static_cast<double>(affine.scale_x) * covered.width;
  both[1].start = affine.y(0);
  both[1].extent = static_cast<double>(affine.scale_y) * covered.height;
  return both;
}

/// In sums that the compiler can keep side by side in vectors.
float dot(const float* a, const float* b, int64_t count) {
  constexpr int kLanes = 8;
  std::array<float, kLanes> sums{};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  float sum =
      ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
  for (; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

SoftMask from_prototypes(const MaskSource& source, const float* weights, Corners box,
                         const WayBack& way_back) {
  // The older YOLOv5 cuts a mask to its box in whole pixels.
  if (source.kind == MaskKind::kYoloV5) {
    for (float& side : box) side = std::nearbyint(side);
  }
  const Tensor& maps = source.prototypes;
  const Size cells = {static_cast<int>(maps.dim(1)), static_cast<int>(maps.dim(2))};
  const Stretches stretches = place_prototypes(source, cells, way_back);
  // After a crop, the network has not seen all of the original.
  const auto axis = [](const Stretch& along, double from, double to, int side) {
    return axis_of(std::max(from, along.start - 0.5),
                   std::min(to, along.start + along.extent - 0.5), side, along);
  };
  const bool sigmoid = source.kind == MaskKind::kYoloV5;
  SoftMask mask{.across = axis(stretches[0], box[0], box[2], way_back.original.width),
                .down = axis(stretches[1], box[1], box[3], way_back.original.height),
                .threshold = sigmoid ? 0.5F : 0};
  const int64_t depth = maps.dim(3);
  const float* own = maps.as<float>() + source.image * cells.height * cells.width * depth;
  fill_cells(mask, [&](int column, int row) {
    if (column >= cells.width || row >= cells.height) return 0.0F;  // These have no weight.
    const float sum = dot(weights, own + (int64_t{row} * cells.width + column) * depth, depth);
    return sigmoid ? 1 / (1 + std::exp(-sum)) : sum;
  });
  return mask;
}

// Pasted masks. Their square of `side` cells gets a border of zeros, one cell wide.

/// torchvision grows the box by that border, cuts its corners to whole numbers, and counts both.
MaskAxis torchvision_axis(float from, float to, int side, int image) {
  const int bordered = side + 2;
  const float half = (to - from) * 0.5F * static_cast<float>(bordered / static_cast<double>(side));
  const float centre = (to + from) * 0.5F;
  const double first = std::trunc(centre - half);
  const double end = std::trunc(centre + half) + 1.0;
  return axis_of(first, end, image, [&](double pixel) {
    return between((pixel - first) / (end - first) * bordered - 0.5, bordered);
  });
}

/// detectron2 samples the square at each pixel's centre.
MaskAxis detectron2_axis(double from, double to, int side, int image) {
  if (!(from < to)) return {};
  return axis_of(std::floor(from) - 1, to + 1, image, [&](double pixel) {
    return between((pixel - from) / (to - from) * side + 0.5, side + 2);
  });
}

SoftMask pasted(const MaskSource& source, const float* square, const Corners& box, Size image) {
  const auto rows = static_cast<int>(source.rows.dim(2));
  const auto columns = static_cast<int>(source.rows.dim(3));
  const bool torchvision = source.kind == MaskKind::kTorchvision;
  const auto axis = [&](float from, float to, int side, int pixels) {
    return torchvision ? torchvision_axis(from, to, side, pixels)
                       : detectron2_axis(from, to, side, pixels);
  };
  SoftMask mask{.across = axis(box[0], box[2], columns, image.width),
                .down = axis(box[1], box[3], rows, image.height),
                .threshold = torchvision ? 0.5F : std::nextafter(0.5F, 0.0F)};
  fill_cells(mask, [&](int column, int row) {
    const bool within = column >= 1 && column <= columns && row >= 1 && row <= rows;
    return within ? square[(row - 1) * columns + column - 1] : 0.0F;
  });
  return mask;
}

}  // namespace

SoftMask soft_mask_of(const MaskSource& source, int64_t detection, const Corners& box,
                      const WayBack& way_back) {
  const Tensor& rows = source.rows;
  const int64_t each = rows.type.elements() / (rows.dim(0) * rows.dim(1));
  const float* own = rows.as<float>() + (source.image * rows.dim(1) + detection) * each;
  // A square covers all of its box, even where that reaches into padding.
  const Corners whole = WayBack{way_back.affine}.to_original(box);
  return has_prototypes(source.kind) ? from_prototypes(source, own, whole, way_back)
                                     : pasted(source, own, whole, way_back.original);
}

}  // namespace boxcar
