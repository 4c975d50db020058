#pragma once

// What engine/backends/cuda/kernels/instructions.cuh has for a real GPU.

#include <cuda_runtime.h>

#include "tests/cuda/emulation/machine.h"
#include "tests/cuda/emulation/warp_matrices.h"

namespace boxcar::cuda {

inline void* shared_memory() { return emulation::running.shared; }
inline void wait_for_earlier_kernel() {}

inline void start_copy(uint4* shared, const uint4* global, bool wanted) {
  if (emulation::machine().code_capability() >= 80)
    return emulation::start_copy(shared, wanted ? global : nullptr);
  *shared = wanted ? *global : uint4{};
}
inline void end_copy_group() { emulation::end_copy_group(); }
template <int kPending>
void wait_for_copies() {
  emulation::wait_for_copies(kPending);
}

template <bool kTransposed = false>
uint4 load_matrices(const uint4* row) {
  std::array<uint32_t, 4> words{};
  emulation::MatrixLoad load{row, kTransposed, words.data()};
  emulation::meet_warp(&load, emulation::load_matrices);
  return std::bit_cast<uint4>(words);
}

template <Precision kFactors, int kDown, int kAcross>
void multiply_tiles(float (&sums)[kDown][2 * kAcross][4], const uint4 (&a)[kDown],
                    const uint4 (&b)[kAcross]) {
  emulation::TileProduct product{kFactors, kDown, kAcross, &sums[0][0][0], &a[0].x, &b[0].x};
  emulation::meet_warp(&product, emulation::multiply_tiles);
}

}  // namespace boxcar::cuda
