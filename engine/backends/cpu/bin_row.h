#pragma once

#include <vector>

#include "engine/backends/box_lists.h"
#include "engine/backends/cpu/kernels.h"

namespace boxcar::cpu {

/// What one row of a RoiAlign's bins reads, over an image's regions. An image's cells are numbered
/// through its levels, and a slot is a cell under one of the bins.
struct BinRow {
  std::vector<int32_t> cells;        ///< For each slot.
  std::vector<int64_t> bin_ends;     ///< In slots.
  std::vector<int32_t> slots;        ///< For each tap.
  std::vector<float> weights;        ///< For each tap.
  std::vector<int64_t> region_ends;  ///< In taps.
};

/// `inputs` are RoiAlign's. `first_cells` has a number for each level, and then their total.
BinRow bin_row(const RoiAlign& pool, const std::vector<TensorView>& inputs,
               const std::vector<int64_t>& first_cells, std::span<const Box> boxes, int y);

}  // namespace boxcar::cpu
