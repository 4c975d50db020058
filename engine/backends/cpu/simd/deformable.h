#pragma once

#include <cstdint>

#include "engine/backends/cpu/simd/instruction_set.h"

namespace boxcar::simd {

/// One query of a DeformableAttention, with all its heads.
struct DeformableQuery {
  /// The cells around a place.
  static constexpr int kCorners = 4;

  int64_t heads = 0;
  int64_t width = 0;
  int64_t points = 0;  ///< Of each head.
  bool discrete = false;
  /// All the heads' points, rounded up to kWidestLanes.
  int64_t padded = 0;

  // Of the level of each of those.
  const float* rows = nullptr;
  const float* columns = nullptr;
  const int32_t* first_cells = nullptr;

  const float* values = nullptr;  ///< The image's.
  const float* places = nullptr;
  const float* weights = nullptr;
  float* output = nullptr;

  // Scratch, [kCorners, padded].
  int32_t* cells = nullptr;
  float* shares = nullptr;
};

using DeformableLoop = void (*)(const DeformableQuery&);
DeformableLoop deformable_loop(InstructionSet set);

}  // namespace boxcar::simd
