#include "tests/cuda/emulation/warp_matrices.h"

#include <cuda_fp16.h>

#include <bit>
#include <cstring>

#include "tests/cuda/emulation/machine.h"

namespace boxcar::emulation {
namespace {

constexpr int kMostRows = 64;
constexpr int kMostDepth = 16;

/// A word's one or two factors, at its place along the depth.
template <class Put>
void unpack(Precision factors, uint32_t word, int place, const Put& put) {
  if (factors == Precision::kF32) return put(place, std::bit_cast<float>(word & 0xFFFFE000U));
  for (const int half : {0, 1}) {
    const auto bits = static_cast<uint16_t>(word >> (16 * half));
    put(2 * place + half, factors == Precision::kF16 ? __half2float({bits})
                                                     : std::bit_cast<float>(uint32_t{bits} << 16U));
  }
}

}  // namespace

void load_matrices(const Lanes& lanes) {
  const auto of = [&](int lane) { return *static_cast<const MatrixLoad*>(lanes[lane]); };
  uint16_t rows[32][8];
  for (int lane = 0; lane < 32; ++lane) {
    expect(reinterpret_cast<uintptr_t>(of(lane).row) % 16 == 0, "a matrix's row is not aligned");
    std::memcpy(rows[lane], of(lane).row, sizeof rows[lane]);
  }
  for (int lane = 0; lane < 32; ++lane) {
    const MatrixLoad load = of(lane);
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto half = [&](int column) -> uint32_t {
        return load.transposed ? rows[8 * matrix + column][lane / 4]
                               : rows[8 * matrix + lane / 4][column];
      };
      load.words[matrix] = half(lane % 4 * 2) | half(lane % 4 * 2 + 1) << 16U;
    }
  }
}

void multiply_tiles(const Lanes& lanes) {
  const auto of = [&](int lane) { return *static_cast<const TileProduct*>(lanes[lane]); };
  const Precision factors = of(0).factors;
  const int down = of(0).down;
  const int across = of(0).across;
  expect(factors == Precision::kF16 || machine().code_capability() >= 80,
         "sm_75's tensor cores take only f16");
  expect(16 * std::max(down, across) <= kMostRows, "a warp's tile is too large");

  float a[kMostRows][kMostDepth];
  float b[kMostDepth][kMostRows];
  for (int lane = 0; lane < 32; ++lane) {
    const TileProduct own = of(lane);
    for (int i = 0; i < 4 * down; ++i) {
      unpack(factors, own.a[i], i % 4 / 2 * 4 + lane % 4,
             [&](int k, float value) { a[i / 4 * 16 + i % 2 * 8 + lane / 4][k] = value; });
    }
    for (int i = 0; i < 4 * across; ++i) {
      unpack(factors, own.b[i], i % 2 * 4 + lane % 4,
             [&](int k, float value) { b[k][i / 2 * 8 + lane / 4] = value; });
    }
  }

  const int depth = factors == Precision::kF32 ? kMostDepth / 2 : kMostDepth;
  for (int row = 0; row < 16 * down; ++row) {
    for (int left = 0; left < 16 * across; left += 16) {
      using Four = float __attribute__((vector_size(16), aligned(4)));
      Four sums[4] = {};
      for (int k = 0; k < depth; ++k) {
        for (int i = 0; i < 4; ++i)
          sums[i] += a[row][k] * reinterpret_cast<const Four*>(&b[k][left])[i];
      }
      for (int pair = 0; pair < 8; ++pair) {
        float* own = of(row % 8 * 4 + pair % 4).sums +
                     (row / 16 * 2 * across + left / 8 + pair / 4) * 4 + row % 16 / 8 * 2;
        own[0] += sums[pair / 2][pair % 2 * 2];
        own[1] += sums[pair / 2][pair % 2 * 2 + 1];
      }
    }
  }
}

}  // namespace boxcar::emulation
