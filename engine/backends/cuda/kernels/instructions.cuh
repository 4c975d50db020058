#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>

#include "engine/tensor/tensor_type.h"

// The GPU's instructions that C++ has no words for. Where an older GPU lacks one, this does the
// same in another way. The tests' emulation has functions of these names for the host's compiler.

#ifdef __CUDACC__

namespace boxcar::cuda {

/// The block's shared memory, of as many bytes as its launch asked for.
__device__ inline void* shared_memory() {
  extern __shared__ __align__(128) uint4 memory[];
  return memory;
}

/// From sm_90 on, a kernel is set up while the one before it runs. It must call this before it
/// touches memory.
__device__ inline void wait_for_earlier_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Starts to fill `shared` from `global`, or with zeros if that is not `wanted`.
__device__ inline void start_copy(uint4* shared, const uint4* global, bool wanted) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
               "l"(global), "r"(wanted ? 16 : 0)
               : "memory");
#else
  *shared = wanted ? *global : uint4{};
#endif
}

/// Makes one group of the copies that this thread has started since the last.
__device__ inline void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all but this thread's last kPending groups.
template <int kPending>
__device__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

/// For a whole warp. Each eight lanes name the rows of a matrix in shared memory, and each lane
/// gets word `lane % 4` of row `lane / 4` of all four. kTransposed first transposes their halves.
template <bool kTransposed = false>
__device__ uint4 load_matrices(const uint4* row) {
  uint4 words;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "r"(shared_address(row))
                 : "memory");
  }
  return words;
}

#define BOXCAR_MMA(form)                                                                          \
  asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_first), "r"(b_second))

/// 16 rows by 8 columns. sm_75 has only f16, and takes it in two halves.
template <Precision kFactors>
__device__ void multiply_tile(float (&sums)[4], const uint4& a, uint32_t b_first,
                              uint32_t b_second) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kFactors == Precision::kF16) BOXCAR_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  if constexpr (kFactors == Precision::kBF16) BOXCAR_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  if constexpr (kFactors == Precision::kF32) BOXCAR_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
#else
  if constexpr (kFactors != Precision::kF16) __trap();
  const auto half = [&](uint32_t upper, uint32_t lower, uint32_t b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper), "r"(lower), "r"(b));
  };
  half(a.x, a.y, b_first);
  half(a.z, a.w, b_second);
#endif
}

#undef BOXCAR_MMA

/// For a whole warp, on the tensor cores: sums += A B^T, where each row of A and of B has 32 bytes.
/// Of a kF32 they read only the top 19 bits.
///
/// Each of `a` and of `b` is 16 rows, as load_matrices() gives them. For `a` the four matrices are
/// the upper and lower rows' first 16 bytes, then their second. For `b` they are the upper rows'
/// first and second, then the lower rows'. Of each 16 by 8 sums, a lane has columns `lane % 4 * 2`
/// and the next, in row `lane / 4` and then in the one 8 below.
template <Precision kFactors, int kDown, int kAcross>
__device__ void multiply_tiles(float (&sums)[kDown][2 * kAcross][4], const uint4 (&a)[kDown],
                               const uint4 (&b)[kAcross]) {
#pragma unroll
  for (int i = 0; i < kDown; ++i) {
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      multiply_tile<kFactors>(sums[i][2 * j], a[i], b[j].x, b[j].y);
      multiply_tile<kFactors>(sums[i][2 * j + 1], a[i], b[j].z, b[j].w);
    }
  }
}

}  // namespace boxcar::cuda

#else
#include <emulated_instructions.h>
#endif
