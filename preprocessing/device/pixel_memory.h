#pragma once

#include <cstddef>

#include "engine/tensor/buffer.h"

namespace boxcar {

/// The most that the process keeps of freed pixels.
inline constexpr size_t kMostSparePixelBytes = size_t{16} << 20U;

/// As Buffer::allocate(), but it uses the memory of a recent image of about the same size if it
/// can. Mapping, faulting in and unmapping fresh pages can take a third as long as decoding a JPEG
/// into them. Thread-safe.
Buffer allocate_pixels(size_t bytes);

/// What is kept now.
size_t spare_pixel_bytes();

}  // namespace boxcar
