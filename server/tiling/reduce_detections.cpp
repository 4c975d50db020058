#include "server/tiling/reduce_detections.h"

#include <algorithm>

#include "engine/base/arithmetic.h"
#include "engine/masks/region.h"
#include "engine/masks/rle.h"

namespace boxcar {
namespace {

/// Keeps the top left pixel of each square.
Mask reduce_mask(const Mask& mask, int reduction) {
  const auto reduced = [&](int64_t place) { return static_cast<int>(ceil_div(place, reduction)); };
  const int64_t height = mask.size.height;
  RunWriter writer({reduced(height), reduced(mask.size.width)});
  for (const PixelSpan& span : region_of_runs(run_lengths(mask))) {
    for (int64_t x = span.begin / height; x * height < span.end; ++x) {
      const Strip strip = {reduced(x), reduced(std::max<int64_t>(span.begin - x * height, 0)),
                           reduced(std::min(span.end - x * height, height))};
      if (x % reduction == 0 && strip.top < strip.bottom) writer.add(strip);
    }
  }
  return std::move(writer).finish();
}

}  // namespace

Detections reduce_detections(Detections found, int reduction) {
  const auto divide = [&](std::span<float> lengths) {
    for (float& length : lengths) length /= static_cast<float>(reduction);
  };
  for (Corners& box : found.boxes) divide(box);
  for (RotatedBox& box : found.rotated_boxes) divide(std::span(box).first(4));
  for (Keypoints& points : found.keypoints) {
    for (auto& point : points) divide(std::span(point).first(2));
  }
  for (Polygons& polygons : found.polygons) {
    for (std::vector<float>& polygon : polygons) divide(polygon);
  }
  for (Mask& mask : found.masks) mask = reduce_mask(mask, reduction);
  return found;
}

}  // namespace boxcar
