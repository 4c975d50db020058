#pragma once

// A dense convolution as one product: a row for each pixel of the result, which is that pixel's
// window, by a row for each filter. A block takes a tile of pixels and filters through the whole
// depth, 128 bytes a round, while the copies for its next rounds are under way. So each sum has
// one order, whatever the tile and the batch.

#include "engine/backends/cuda/kernels/ending.cuh"

namespace boxcar::cuda::dense {

/// A chunk is 16 bytes, and a round takes so many from each row.
inline constexpr int kChunks = 8;
inline constexpr int kWarps = 4;

/// A round's part of some rows. A chunk's place depends on its row, so that the same chunk of eight
/// rows lies in different banks.
template <int kRows>
struct Panel {
  __device__ uint4* at(int row, int chunk) { return &chunks[row][chunk ^ (row % kChunks)]; }

  uint4 chunks[kRows][kChunks];
};

/// A warp's sums, as multiply_tiles() has them.
template <int kDown, int kAcross>
using Sums = float[kDown][2 * kAcross][4];

/// A warp's rows of both panels.
template <int kPixels, int kFilters>
struct WarpRows {
  /// 32 bytes of each row, for multiply_tiles().
  template <int kDown, int kAcross>
  __device__ void load(int step, uint4 (&a)[kDown], uint4 (&b)[kAcross]) const {
#pragma unroll
    for (int i = 0; i < kDown; ++i)
      a[i] = load_matrices(pixels.at(top + 16 * i + lane % 16, 2 * step + lane / 16));
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      b[j] = load_matrices(
          filters.at(left + 16 * j + lane % 8 + lane / 16 * 8, 2 * step + lane / 8 % 2));
    }
  }

  Panel<kPixels>& pixels;
  Panel<kFilters>& filters;
  int top;
  int left;
  int lane;
};

// The ways to add a round's products to the sums.

template <Precision kHalf>
struct HalfProducts {
  static constexpr Precision kFactors = kHalf;

  template <int kDown, int kAcross, class Source>
  __device__ static void add(Sums<kDown, kAcross>& sums, const Source& rows) {
#pragma unroll
    for (int step = 0; step < kChunks / 2; ++step) {
      uint4 a[kDown];
      uint4 b[kAcross];
      rows.load(step, a, b);
      multiply_tiles<kHalf>(sums, a, b);
    }
  }
};

/// float32 on tensor cores that read 11 bits of a factor: each is split into its leading bits and
/// the rest, and three products give all but the last two bits of theirs. These cores cut their
/// sums off, so a round's are made apart, and then added with rounding.
struct SplitProducts {
  static constexpr Precision kFactors = Precision::kF32;

  template <int kCount>
  __device__ static void split(uint4 (&leading)[kCount], uint4 (&rest)[kCount]) {
    const auto take = [](uint32_t& word) {
      const float whole = __uint_as_float(word);
      word = (word + 0x1000U) & 0xFFFFE000U;
      return __float_as_uint(whole - __uint_as_float(word));
    };
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      rest[i] = {take(leading[i].x), take(leading[i].y), take(leading[i].z), take(leading[i].w)};
  }

  template <int kDown, int kAcross, class Source>
  __device__ static void add(Sums<kDown, kAcross>& sums, const Source& rows) {
    Sums<kDown, kAcross> round = {};
#pragma unroll
    for (int step = 0; step < kChunks / 2; ++step) {
      uint4 a[kDown];
      uint4 b[kAcross];
      uint4 a_rest[kDown];
      uint4 b_rest[kAcross];
      rows.load(step, a, b);
      split(a, a_rest);
      split(b, b_rest);
      multiply_tiles<Precision::kF32>(round, a_rest, b);
      multiply_tiles<Precision::kF32>(round, a, b_rest);
      multiply_tiles<Precision::kF32>(round, a, b);
    }
#pragma unroll
    for (int i = 0; i < kDown * kAcross * 8; ++i) {
      sums[i / 4 % kDown][i / 4 / kDown][i % 4] += round[i / 4 % kDown][i / 4 / kDown][i % 4];
    }
  }
};

/// float32 on the ordinary cores.
struct PlainProducts {
  static constexpr Precision kFactors = Precision::kF32;

  template <int kDown, int kAcross, class Source>
  __device__ static void add(Sums<kDown, kAcross>& sums, const Source& rows) {
    const auto floats = [](const uint4* chunk) { return *reinterpret_cast<const float4*>(chunk); };
#pragma unroll 2
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      float4 a[2 * kDown];
#pragma unroll
      for (int i = 0; i < 2 * kDown; ++i)
        a[i] = floats(rows.pixels.at(rows.top + 8 * i + rows.lane / 4, chunk));
#pragma unroll
      for (int j = 0; j < 4 * kAcross; ++j) {
        const float4 b =
            floats(rows.filters.at(rows.left + j / 2 * 8 + rows.lane % 4 * 2 + j % 2, chunk));
#pragma unroll
        for (int i = 0; i < 2 * kDown; ++i) {
          float& sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
          sum = fmaf(a[i].w, b.w, fmaf(a[i].z, b.z, fmaf(a[i].y, b.y, fmaf(a[i].x, b.x, sum))));
        }
      }
    }
  }
};

/// Lengths within the input and the weights are in chunks.
struct Job {
  explicit Job(const DenseLayer& layer);

  const uint4* input;
  const uint4* weights;
  int pixels;  ///< Of the result.
  Divisor result_width;
  Divisor result_height;
  int height = 1;
  int width = 1;
  int pitch;  ///< From one pixel of the input to the next.
  Divisor tap_chunks;
  Divisor taps_across;
  int depth;
  int rounds;
  Window window;
  Ending ending;
  bool packs;
  Divisor filter_tiles;
  int stages = 0;
};

template <class Products, int kPixels, int kFilters, int kWarpsAcross, int kStages>
struct Convolve : Job {
  static constexpr int kThreads = kWarps * kWarp;
  static constexpr int kDown = kPixels / 16 / (kWarps / kWarpsAcross);
  static constexpr int kAcross = kFilters / 16 / kWarpsAcross;
  /// A thread copies one chunk from each so many rows.
  static constexpr int kRowsAtOnce = kThreads / kChunks;

  struct Stage {
    Panel<kPixels> pixels;
    Panel<kFilters> filters;
  };
  /// The sums pass through here, so that a thread ends a pack of neighbouring channels. Its rows
  /// are longer than a tile's, to spread over the banks.
  using Exchange = float[kPixels][kFilters + 8];
  union Shared {
    Stage stages[kStages];
    Exchange exchange;
  };

  static void launch(Job job, Stream& stream) {
    job.filter_tiles = ceil_div(job.ending.channels, kFilters);
    // sm_75's copies are done when they return. More blocks at once then hide their time.
    job.stages = stream.gpu().code_capability < 80 ? 2 : kStages;
    for_each_block(stream, ceil_div(job.pixels, kPixels) * job.filter_tiles, Convolve{job},
                   kThreads,
                   std::max(std::min(job.rounds, job.stages) * sizeof(Stage), sizeof(Exchange)));
  }

  /// A window's first tap.
  struct Corner {
    int y;
    int x;
    int offset;
  };

  __device__ Corner corner_of(int pixel) const {
    if (pixel >= pixels) return {INT_MIN / 2, 0, 0};
    const int x = result_width.take_from(pixel) * window.stride - window.pad;
    const int y = result_height.take_from(pixel) * window.stride - window.pad;
    return {y, x, ((pixel * height + y) * width + x) * pitch};
  }

  __device__ void operator()(int block, int thread) const {
    auto& memory = shared<Shared>();
    const int first_filter = filter_tiles.take_from(block) * kFilters;
    const int first_pixel = block * kPixels;
    const int own_row = thread / kChunks;
    const int own_chunk = thread % kChunks;
    Corner corners[kPixels / kRowsAtOnce];
#pragma unroll
    for (int i = 0; i < kPixels / kRowsAtOnce; ++i)
      corners[i] = corner_of(first_pixel + own_row + i * kRowsAtOnce);

    const auto start_round = [&](int round, Stage& stage) {
      const int chunk = round * kChunks + own_chunk;
      int tap = chunk;
      const int within_tap = tap_chunks.take_from(tap);
      const int right = taps_across.take_from(tap) * window.dilation;
      const int down = chunk < depth ? tap * window.dilation : INT_MIN / 2;
      const int from_corner = (tap * window.dilation * width + right) * pitch + within_tap;
#pragma unroll
      for (int i = 0; i < kPixels / kRowsAtOnce; ++i) {
        const bool inside =
            static_cast<unsigned>(corners[i].y + down) < static_cast<unsigned>(height) &&
            static_cast<unsigned>(corners[i].x + right) < static_cast<unsigned>(width);
        start_copy(stage.pixels.at(own_row, own_chunk) + i * kRowsAtOnce * kChunks,
                   input + (inside ? corners[i].offset + from_corner : 0), inside);
      }
#pragma unroll
      for (int i = 0; i < kFilters / kRowsAtOnce; ++i) {
        const int filter = first_filter + own_row + i * kRowsAtOnce;
        const bool inside = filter < ending.channels && chunk < depth;
        start_copy(stage.filters.at(own_row, own_chunk) + i * kRowsAtOnce * kChunks,
                   weights + (inside ? filter * depth + chunk : 0), inside);
      }
    };

    const int lane = thread % kWarp;
    const int top = thread / kWarp / kWarpsAcross * 16 * kDown;
    const int left = thread / kWarp % kWarpsAcross * 16 * kAcross;
    Sums<kDown, kAcross> sums = {};
#pragma unroll 1
    for (int round = 0; round < stages - 1; ++round) {
      if (round < rounds) start_round(round, memory.stages[round]);
      end_copy_group();
    }
    for (int round = 0, now = 0, spare = stages - 1; round < rounds; ++round) {
      wait_for_copies<kStages - 2>();
      __syncthreads();
      if (round + stages - 1 < rounds) start_round(round + stages - 1, memory.stages[spare]);
      end_copy_group();
      Stage& stage = memory.stages[now];
      Products::template add<kDown, kAcross>(
          sums, WarpRows<kPixels, kFilters>{stage.pixels, stage.filters, top, left, lane});
      spare = now;
      now = now + 1 < stages ? now + 1 : 0;
    }

    __syncthreads();
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * kAcross; ++j) {
        float* pair = &memory.exchange[top + 8 * i + lane / 4][left + 8 * j + lane % 4 * 2];
        *reinterpret_cast<float2*>(pair) = {sums[i / 2][j][i % 2 * 2],
                                            sums[i / 2][j][i % 2 * 2 + 1]};
      }
    }
    __syncthreads();
    packs ? finish<kPack>(memory.exchange, first_pixel, first_filter, thread)
          : finish<1>(memory.exchange, first_pixel, first_filter, thread);
  }

  template <int kCount>
  __device__ void finish(Exchange& exchange, int first_pixel, int first_filter, int thread) const {
    constexpr int kInRow = kFilters / kCount;
    const int column = thread % kInRow * kCount;
    if (first_filter + column >= ending.channels) return;
    const int rows = std::min(pixels - first_pixel, int{kPixels});
#pragma unroll 1
    for (int row = thread / kInRow; row < rows; row += kThreads / kInRow) {
      ending.finish(first_pixel + row, first_filter + column,
                    floats_at<kCount>(&exchange[row][column]));
    }
  }
};

template <class Products, size_t kIndex = 0>
void convolve(const DenseLayer& layer, Stream& stream) {
  if constexpr (kIndex < kDenseTiles.size()) {
    constexpr DenseTile kTile = kDenseTiles[kIndex];
    if constexpr (kTile.suits(Products::kFactors)) {
      using Body =
          Convolve<Products, kTile.pixels, kTile.filters, kTile.warps_across, kTile.stages>;
      static_assert(sizeof(typename Body::Shared) == kTile.shared_bytes());
      if (layer.tile == kTile) return Body::launch(Job(layer), stream);
    }
    convolve<Products, kIndex + 1>(layer, stream);
  } else {
    fail(Code::kInternal, "there is no kernel for such a tile");
  }
}

}  // namespace boxcar::cuda::dense
