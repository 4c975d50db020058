#include "server/tiling/tile_grid.h"

#include <algorithm>
#include <cstring>

#include "engine/base/arithmetic.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

constexpr int kLeastSide = 32;
constexpr float kMostOverlap = 0.9F;

Image copy_region(const Image& image, const ImageRegion& region) {
  Image part(region.size);
  for (int y = 0; y < region.size.height; ++y)
    std::memcpy(part.row(y), image.row(region.y + y) + size_t{3} * region.x, part.row_bytes());
  return part;
}

}  // namespace

void Tiling::check() const {
  require(side == 0 || (side >= kLeastSide && side <= kMaxImageSide),
          "tile is a tile's side in pixels, from ", kLeastSide, " to ", kMaxImageSide,
          ", or 0 for none; got ", side, ". The size that the model was trained at suits most");
  require(overlap >= 0 && overlap <= kMostOverlap, "tile_overlap must be from 0 to ", kMostOverlap,
          ", not ", overlap);
}

std::vector<ImageRegion> tile_grid(Size image, const Tiling& tiling, int64_t most) {
  const auto side = static_cast<int>(tiling.side);
  const Size tile = {std::min(side, image.height), std::min(side, image.width)};
  const int step = side - static_cast<int>(tiling.overlap * static_cast<float>(side));
  const int64_t rows = 1 + ceil_div(image.height - tile.height, step);
  const int64_t columns = 1 + ceil_div(image.width - tile.width, step);
  if (rows * columns > most) {
    fail(Code::kTooLarge, "the image is ", image.width, "x", image.height, ", which makes ",
         rows * columns, " tiles of ", side, ", and the limit is ", most,
         "; use larger tiles or less overlap, or raise --max-tiles");
  }
  std::vector<ImageRegion> tiles;
  tiles.reserve(rows * columns);
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      tiles.push_back({std::min(column * step, image.width - tile.width),
                       std::min(row * step, image.height - tile.height), tile});
    }
  }
  return tiles;
}

Image crop(const Image& image, const ImageRegion& region) {
  Image part = copy_region(image, region);
  if (const Image fourth = image.fourth_channel(); fourth.data() != nullptr)
    part.set_fourth_channel(copy_region(fourth, region));
  return part;
}

}  // namespace boxcar
