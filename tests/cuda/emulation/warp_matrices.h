#pragma once

#include "engine/tensor/tensor_type.h"
#include "tests/cuda/emulation/threads.h"

// What a warp does together for the tensor cores, as NVIDIA's PTX manual lays it out.

namespace boxcar::emulation {

struct MatrixLoad {
  const void* row;
  bool transposed;
  uint32_t* words;  ///< Four.
};
/// Each lane's is a MatrixLoad.
void load_matrices(const Lanes& lanes);

/// The arguments of multiply_tiles().
struct TileProduct {
  Precision factors;
  int down;
  int across;
  float* sums;
  const uint32_t* a;
  const uint32_t* b;
};
/// Each lane's is a TileProduct.
void multiply_tiles(const Lanes& lanes);

}  // namespace boxcar::emulation
