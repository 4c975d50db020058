#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/input/input_spec.h"

namespace boxcar {

/// The pixels from `begin` up to `end`, counted down each column in turn.
struct PixelSpan {
  int64_t begin = 0;
  int64_t end = 0;
};

/// A set of pixels, to measure or to draw. Its spans are in order, and none is empty or overlaps.
using Region = std::vector<PixelSpan>;

/// From COCO's run lengths, of which the first is outside.
Region region_of_runs(std::span<const uint32_t> run_lengths);

/// The union of polygons, each x1, y1, x2, y2 and so on, with exactly the pixels that pycocotools
/// gives them. No coordinate may be further from 0 than kMaxImageSide.
Region region_of_polygons(const std::vector<std::vector<double>>& polygons, Size size);

int64_t area_of(const Region& region);
int64_t shared_area(const Region& a, const Region& b);

}  // namespace boxcar
