// The emulation is only worth what it catches.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include "engine/backends/cuda/kernels/instructions.cuh"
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
    cuda::LibraryState state(stream);
    cuda::make_library_plan(stream.gpu(),
                            cuda::Product{square, {Precision::kF32, rows, 4, leading}, square})
        ->enqueue(state, {.weights = in.data(), .input = in.data() + offset, .result = out.data()});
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

TEST(Emulation, EachBlocksSharedMemoryStartsAsNaNs) {
  int poisoned = 0;
  const auto read_then_write = [&] {
    float& own = static_cast<float*>(cuda::shared_memory())[threadIdx.x];
    poisoned += std::isnan(std::exchange(own, 0)) ? 1 : 0;
  };
  run_grid(3, 32, read_then_write, 32 * sizeof(float));
  EXPECT_EQ(poisoned, 3 * 32);
}

TEST(Emulation, ACopyToSharedMemoryArrivesOnlyWhenItsGroupIsWaitedFor) {
  const uint4 source{7};
  const auto copy_two = [&] {
    auto* shared = static_cast<uint4*>(cuda::shared_memory());
    for (const int i : {0, 1}) {
      cuda::start_copy(shared + i, &source, true);
      cuda::end_copy_group();
    }
    cuda::wait_for_copies<1>();
    EXPECT_EQ(shared[0].x, 7U);
    EXPECT_EQ(shared[1].x, ~0U);
    cuda::wait_for_copies<0>();
    EXPECT_EQ(shared[1].x, 7U);
  };
  run_grid(1, 1, copy_two, 2 * sizeof(uint4));
}

TEST(Emulation, StreamsOverlapUnlessAnEventOrdersThem) {
  for (const bool ordered : {false, true}) {
    cuda::Stream first(cuda::Gpu::open(0));
    cuda::Stream second(first.gpu());
    cudaEvent_t first_is_done = nullptr;
    cudaEventCreateWithFlags(&first_is_done, 0);
    std::string order;
    for (int i = 0; i < 4; ++i) emulation::enqueue(first.handle(), [&] { order += '1'; });
    cudaEventRecord(first_is_done, first.handle());
    if (ordered) cudaStreamWaitEvent(second.handle(), first_is_done, 0);
    for (int i = 0; i < 4; ++i) emulation::enqueue(second.handle(), [&] { order += '2'; });
    first.wait();
    second.wait();
    cudaEventDestroy(first_is_done);
    EXPECT_EQ(order == "11112222", ordered) << order;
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
