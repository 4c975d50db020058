// The emulation is only worth what it catches.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include "engine/backends/cuda/runtime/libraries.h"
#include "tests/cuda/emulation/emulated_gpu.h"

namespace boxcar {
namespace {

using emulation::run_grid;

TEST(EmulationDeathTest, TheHostCannotTouchDeviceMemory) {
  const Buffer memory = emulated_gpu()->backend->allocate(16);
  EXPECT_DEATH(*reinterpret_cast<volatile char*>(memory.data()) = 1, "");
}

TEST(EmulationDeathTest, ABarrierOrAShuffleNeedsAllItsThreads) {
  const auto barrier = [] {
    if (threadIdx.x < 40) __syncthreads();
  };
  const auto shuffle = [] {
    if (threadIdx.x < 40) __shfl_xor_sync(~0U, 1, 1);
  };
  EXPECT_DEATH(run_grid(1, 64, barrier), "reach a barrier");
  EXPECT_DEATH(run_grid(1, 64, shuffle), "reach a warp operation");
}

TEST(EmulationDeathTest, TheLibrariesRefuseWrongSizesStridesAndAddresses) {
  const auto multiply = [](int64_t rows, int64_t leading, size_t offset) {
    cuda::Stream stream(cuda::Gpu::open(0));
    const Buffer in = stream.gpu().allocate(80);
    const Buffer out = stream.gpu().allocate(64);
    const cuda::Product::Matrix square{Precision::kF32, 4, 4, 4};
    cuda::make_multiplier(stream)->enqueue(
        {square, {Precision::kF32, rows, 4, leading}, square},
        {.weights = in.data(), .input = in.data() + offset, .result = out.data()});
    stream.wait();
  };
  multiply(4, 4, 16);
  EXPECT_DEATH(multiply(3, 4, 0), "do not fit each other");
  EXPECT_DEATH(multiply(4, 3, 0), "columns overlap");
  EXPECT_DEATH(multiply(4, 6, 0), "not in an allocation");
  EXPECT_DEATH(multiply(4, 4, 4), "not aligned");
}

TEST(Emulation, AMissingBarrierGivesAWrongResult) {
  for (const bool waits : {true, false}) {
    std::array<int, 64> shared{};
    int sum = 0;
    run_grid(1, 64, [&] {
      shared[threadIdx.x] = 1;
      if (waits) __syncthreads();
      sum += shared[63 - threadIdx.x];
    });
    EXPECT_EQ(sum == 64, waits);
  }
}

TEST(Emulation, HalfPrecisionRoundsToTheNearestAndTiesToEven) {
  EXPECT_EQ(__half2float({0x3C00}), 1);
  EXPECT_EQ(__half2float({0x7BFF}), 65504);
  EXPECT_EQ(__half2float({0x8001}), -0x1p-24F);
  EXPECT_EQ(__float2half_rn(65520).bits, 0x7C00);
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const auto next = static_cast<uint16_t>(bits + 1);
    const float middle = (__half2float({bits}) + __half2float({next})) / 2;
    ASSERT_EQ(__float2half_rn(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(__float2half_rn(middle).bits, next & ~1U);
    ASSERT_EQ(__float2bfloat16_rn(__uint_as_float(unsigned{bits} << 16U | 0x8000U)).bits,
              next & ~1U);
  }
}

}  // namespace
}  // namespace boxcar
