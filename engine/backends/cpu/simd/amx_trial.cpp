#include <algorithm>
#include <bit>
#include <random>
#include <vector>

#include "engine/backends/cpu/simd/amx.h"

namespace boxcar::simd {
namespace {

// With these, it takes tiles both in pairs and alone, and a whole panel and a narrow one.
constexpr int64_t kRows = kMostAmxRows + kAmxSide;
constexpr int64_t kColumns = kAmxPanelWidth + 3 * kAmxSide;
constexpr int64_t kDepth = 2 * kAmxSide;
static_assert(kRows % kTileRows == 0);

/// Any bytes, or whole numbers in bfloat16, whose sums are exact in any order.
std::vector<float> random_words(Words words, int64_t count, std::mt19937& random) {
  const auto half = [&] {
    return std::bit_cast<uint32_t>(static_cast<float>(random() % 256) - 128) >> 16;
  };
  std::vector<float> made(count);
  for (float& word : made) {
    const uint32_t low = words == Words::kBytes ? random() & 0xFFFF : half();
    const uint32_t high = words == Words::kBytes ? random() & 0xFFFF : half();
    word = std::bit_cast<float>(low | high << 16);
  }
  return made;
}

}  // namespace

bool agrees_with_vectors(const AmxLoops& loops) {
  std::mt19937 random;
  const std::vector<float> a = random_words(loops.words, kRows * kDepth, random);
  const std::vector<float> b = random_words(loops.words, kDepth * kColumns, random);
  std::vector<float> starts(kColumns);
  for (int32_t column = 0; column < kColumns; ++column) {
    starts[column] =
        loops.words == Words::kBytes ? std::bit_cast<float>(column) : static_cast<float>(column);
  }

  std::vector<float> expected(kRows * kColumns);
  GemmRows job{.b = b.data(),
               .depth = kDepth,
               .columns = kColumns,
               .bias = starts.data(),
               .tiles = kRows / kTileRows,
               .a_step = kTileRows * kDepth,
               .c_step = kTileRows * kColumns};
  for (int r = 0; r < kTileRows; ++r) {
    job.a[r] = &a[r * kDepth];
    job.c[r] = &expected[r * kColumns];
  }

  std::vector<float> actual(expected.size());
  const AmxScope scope(loops);
  for (const bool accumulate : {false, true}) {
    job.accumulate = accumulate;
    narrow_gemm_loops(InstructionSet::kAvx512, loops.words).gemm.multiply(job);
    for (int64_t row = 0; row < kRows; row += kMostAmxRows) {
      loops.multiply({.a = &a[row * kDepth],
                      .a_stride = kDepth,
                      .b = b.data(),
                      .c = &actual[row * kColumns],
                      .c_stride = kColumns,
                      .rows = std::min(kMostAmxRows, kRows - row),
                      .depth = kDepth,
                      .columns = kColumns,
                      .starts = accumulate ? nullptr : starts.data()});
    }
  }
  return std::ranges::equal(std::as_bytes(std::span(actual)), std::as_bytes(std::span(expected)));
}

}  // namespace boxcar::simd
