#pragma once

#include <span>

#include "engine/masks/mask.h"

namespace boxcar {

/// The most that outline() holds for each strip, with the strip itself and the corners it gives.
inline constexpr size_t kOutlineBytesPerStrip = 192;

/// A polygon for each piece of a mask. Together they hold the centres of its pixels and no others.
Polygons outline(std::span<const Strip> strips);

}  // namespace boxcar
