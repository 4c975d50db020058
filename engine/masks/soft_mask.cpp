#include "engine/masks/soft_mask.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace boxcar {
namespace {

/// For each cell, and one past the last: the first pixel whose taps start there or later.
std::vector<int> first_pixels(const MaskAxis& axis) {
  std::vector<int> firsts(axis.cells() + 1);
  int pixel = 0;
  for (int cell = 0; cell < std::ssize(firsts); ++cell) {
    while (pixel < std::ssize(axis.pixels) && axis.pixels[pixel].first < axis.first_cell() + cell)
      ++pixel;
    firsts[cell] = pixel;
  }
  return firsts;
}

float blend(const Taps& taps, float a, float b, float c) {
  return taps.weights[0] * a + taps.weights[1] * b + taps.weights[2] * c;
}

}  // namespace

// A column of pixels is first a line of cells. Where three of those in a row are on one side of the
// threshold, so is every pixel that blends them. Only the pixels at an edge are worked out.
void SoftMask::scan(const std::function<void(std::span<const Strip>)>& take) const {
  if (!has_pixels()) return;
  const int rows = down.cells();
  const std::vector<int> firsts = first_pixels(down);
  std::vector<float> line_memory(rows);
  std::vector<uint8_t> above_memory(rows);
  float* const line = line_memory.data();
  uint8_t* const above = above_memory.data();
  const float limit = threshold;
  std::vector<Strip> strips;

  int x = across.first_pixel;
  for (const Taps taps : across.pixels) {
    const float* a = &cells[static_cast<size_t>(taps.first - across.first_cell()) * rows];
    const float* b = a + rows;
    const float* c = b + rows;
    for (int row = 0; row < rows; ++row) line[row] = blend(taps, a[row], b[row], c[row]);
    for (int row = 0; row < rows; ++row) above[row] = line[row] > limit ? 1 : 0;

    bool inside = false;
    const auto from = [&](int pixel, bool is_inside) {
      if (is_inside == inside) return;
      inside = is_inside;
      if (inside) strips.push_back({x, down.first_pixel + pixel});
      strips.back().bottom = down.first_pixel + pixel;
    };
    for (int row = 0; row + Taps::kCount <= rows;) {
      // The next cell that is on the other side from the pixels so far.
      const void* other = std::memchr(above + row, inside ? 0 : 1, rows - row);
      if (other == nullptr) break;
      const auto reached = static_cast<int>(static_cast<const uint8_t*>(other) - above);
      row = std::max(row, reached - (Taps::kCount - 1));
      for (int pixel = firsts[row]; pixel < firsts[row + 1]; ++pixel)
        from(pixel, blend(down.pixels[pixel], line[row], line[row + 1], line[row + 2]) > limit);
      ++row;
    }
    from(static_cast<int>(down.pixels.size()), false);
    if (!strips.empty()) take(strips);
    strips.clear();
    ++x;
  }
}

}  // namespace boxcar
