#include "engine/backends/cpu/bin_row.h"

#include "engine/backends/cpu/roi_align.h"

namespace boxcar::cpu {

BinRow bin_row(const RoiAlign& pool, const std::vector<TensorView>& inputs,
               const std::vector<int64_t>& first_cells, std::span<const Box> boxes, int y) {
  // Taps first get a number from their bin and cell, and then slots in the order of those.
  const int64_t cells = first_cells.back();
  std::vector<uint8_t> read(pool.size * cells);
  BinRow row;
  Taps down;
  Taps across;
  for (const Box& box : boxes) {
    if (const size_t level = pool.level_of(box); level < pool.scales.size()) {
      const MapShape in(inputs[RoiAlign::kFirstLevel + level].shape());
      find_taps(pool.bins(box.y1, box.y2, level), y, in.height, down);
      const RoiAlign::Bins horizontal = pool.bins(box.x1, box.x2, level);
      for (int x = 0; x < pool.size; ++x) {
        find_taps(horizontal, x, in.width, across);
        for (const Tap& i : down) {
          for (const Tap& j : across) {
            const int64_t number = x * cells + first_cells[level] + i.cell * in.width + j.cell;
            read[number] = 1;
            row.slots.push_back(static_cast<int32_t>(number));
            row.weights.push_back(i.weight * j.weight);
          }
        }
      }
    }
    row.region_ends.push_back(std::ssize(row.slots));
  }

  std::vector<int32_t> slot_of(read.size());
  for (int64_t number = 0; number < std::ssize(read); ++number) {
    slot_of[number] = static_cast<int32_t>(row.cells.size());
    if (read[number] != 0) row.cells.push_back(static_cast<int32_t>(number % cells));
    if ((number + 1) % cells == 0) row.bin_ends.push_back(std::ssize(row.cells));
  }
  for (int32_t& slot : row.slots) slot = slot_of[slot];
  return row;
}

}  // namespace boxcar::cpu
