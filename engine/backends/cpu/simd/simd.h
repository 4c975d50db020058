#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "engine/backends/cpu/simd/instruction_set.h"
#include "engine/graph/ops/boxes.h"
#include "engine/graph/ops/elementwise.h"
#include "engine/graph/ops/rotated_nms.h"
#include "engine/graph/ops/spatial.h"

// The inner loops, written once in Highway and compiled for each instruction set. They know
// nothing of tensors, blocking or threads.

namespace boxcar::simd {

/// Floats in the widest vector, and in a cache line.
inline constexpr int64_t kWidestLanes = 16;

/// Whether a layer's loops can end with this activation. RowLoops::activate takes any.
constexpr bool has_activation(Activation activation) { return activation != Activation::kGelu; }

/// Six rows of two vectors take 12 of AVX2's 16 registers, and of four, 24 of AVX-512's 32.
inline constexpr int kTileRows = 6;

/// c = activation(start + a * b) for kTileRows rows. To do fewer, repeat one.
struct GemmRows {
  std::array<const float*, kTileRows> a{};
  std::array<float*, kTileRows> c{};
  const float* b = nullptr;  ///< Consecutive panels; see PackedMatrix.
  /// A row of `a` is `lines` lines, `line_stride` apart. Each has `runs` runs of `depth` floats,
  /// `run_stride` apart.
  int64_t depth = 0;
  int64_t runs = 1;
  int64_t run_stride = 0;
  int64_t lines = 1;
  int64_t line_stride = 0;
  int64_t columns = 0;
  /// The sums start from c, or else from the bias (padded to a whole vector) and the residual,
  /// either of which may be null.
  bool accumulate = false;
  const float* bias = nullptr;
  std::array<const float*, kTileRows> residual{};
  bool adds_last = false;  ///< The residual is added after the activation instead.
  Activation activation = Activation::kNone;
  /// It does so many tiles. Each one's rows lie so many floats after those of the last.
  int64_t tiles = 1;
  int64_t a_step = 0;
  int64_t c_step = 0;
  int64_t residual_step = 0;
  /// To be fetched while multiplying: later rows, so many floats on, and other weights.
  int64_t a_ahead = 0;
  int64_t c_ahead = 0;
  std::span<const float> b_ahead;

  int64_t whole_depth() const { return depth * runs * lines; }
};

struct GemmLoops {
  int64_t lanes;
  int64_t panel_width;
  void (*multiply)(const GemmRows&);
  /// Only for paired products. A panel then has kPairedExtraRows more rows, and this turns one that
  /// is packed as usual into what `multiply` reads.
  void (*pair_up)(float* panel, int64_t depth, int64_t width) = nullptr;
};

/// Paired products take runs that are multiples of kWidestLanes, and so much depth in all.
inline constexpr int64_t kMostPairedDepth = 768;
inline constexpr int64_t kPairedExtraRows = 2;

/// The length of the runs that a sparse row is cut into: one bit of a mask for each place.
inline constexpr int64_t kSparseDepth = 64;

/// The same run of several rows, one after another: where its values are, and those values.
struct SparseRuns {
  uint64_t* masks;
  float* values;
};

/// c = start + a * b, for one run of each row.
struct SparseBlock {
  SparseRuns a{};
  int64_t rows = 0;
  int64_t columns = 0;
  const float* b = nullptr;       ///< In the first panel, at the run's first row.
  const float* next_b = nullptr;  ///< Likewise, to be fetched meanwhile.
  int64_t panel_stride = 0;
  const float* start = nullptr;
  int64_t start_stride = 0;
  /// If set, each row's is added to its start, from `column` on.
  const float* const* residual = nullptr;
  int64_t column = 0;
  float* c = nullptr;
  int64_t c_stride = 0;
  bool last = false;  ///< Whether c is the result, and gets the activation.
  Activation activation = Activation::kNone;
};

struct SparseLoops {
  /// A block's columns are a multiple of the least.
  int64_t least_columns;
  int64_t most_columns;
  /// The share of values that are not zero at which GemmLoops is as fast.
  float worth_it_below;
  /// Appends each of a row's runs to its list, and moves that list's pointers on.
  void (*compress)(const float* row, int64_t runs, SparseRuns* into);
  void (*multiply)(const SparseBlock&);
};

/// Winograd's F(4x4, 3x3) takes 6x6 pixels to 4x4, and F(6x6, 3x3) takes 8x8 to 6x6. At a stride
/// of 2, it takes 9x9 to 4x4.
inline constexpr int kMostWinogradSide = 9;
/// Row by row, as many as the size takes.
template <class Pixel>
using WinogradPixels = std::array<Pixel*, kMostWinogradSide * kMostWinogradSide>;

/// One output tile. Pixels outside the image are null.
struct WinogradOutput {
  WinogradPixels<float> pixels{};
  WinogradPixels<const float> residual{};
  const float* bias = nullptr;
  int64_t ahead = 0;  ///< From a pixel to the same one of the next tile.
  bool adds_last = false;
  Activation activation = Activation::kNone;
};

/// A transformed tile is a run of floats for each of its positions, `stride` apart. Counts are
/// multiples of kWidestLanes.
struct WinogradLoops {
  int64_t side;  ///< Of an output tile.
  void (*transform_weights)(const float* taps, int64_t count, float* tile, int64_t stride);
  void (*transform_input)(const WinogradPixels<const float>& pixels, int64_t channels,
                          int64_t ahead, float* tile, int64_t stride);
  void (*transform_output)(const float* tile, int64_t stride, int64_t channels,
                           const WinogradOutput& output);

  int64_t positions() const { return (side + 2) * (side + 2); }
};

/// At a stride of 2, a line's even pixels meet the outer taps, which is F(4, 2), and its odd pixels
/// meet the middle tap. That makes nine terms, where the direct way has twelve. They are summed two
/// by two into five positions, the last alone. These are the factors of each term's weight.
inline constexpr std::array<std::array<float, 3>, 9> kStridedWinogradWeights = {{
    {0.5F, 0, 0},
    {0, 1, 0},
    {-0.5F, 0, -0.5F},
    {0, 0.5F, 0},
    {-1.0F / 6, 0, 1.0F / 6},
    {0, 0.5F, 0},
    {0, 0, 1},
    {0, 1, 0},
    {1.0F / 6, 0, 1.0F / 3},
}};

using Pixels = std::span<const float* const>;

/// One output row of a depthwise convolution, channels-last.
struct DepthwiseRow {
  Pixels inputs;                   ///< The input rows under the window that are no padding.
  const float* weights = nullptr;  ///< [rows, kernel_columns, channels], from the first of those.
  const float* bias = nullptr;
  const float* residual = nullptr;  ///< Its pixels lie end to end.
  float* output = nullptr;
  int64_t channels = 0;
  int64_t input_pitch = 0;  ///< From a pixel to the next.
  int64_t output_pitch = 0;
  int64_t input_width = 0;
  int64_t output_width = 0;
  int64_t kernel_columns = 0;
  Window window;
  Activation activation = Activation::kNone;
  bool fetch_inputs = false;  ///< Whether to fetch the rows that follow the last input.
};

struct PixelLoops {
  void (*depthwise)(const DepthwiseRow&);
  void (*maximum)(Pixels pixels, int64_t channels, float* output);
  void (*weighted_sum)(Pixels pixels, const float* weights, int64_t channels, float* output);
};

/// The output may be an input.
struct RowLoops {
  void (*add)(const float* a, const float* b, int64_t count, float* output);
  void (*multiply)(const float* a, const float* b, int64_t count, float* output);
  void (*scale)(const float* input, int64_t count, float factor, float* output);
  void (*activate)(Activation, const float* input, int64_t count, float* output);
  /// The softmax of `scale` * input, for a positive scale, before it is divided by what is
  /// returned.
  float (*exponentials)(const float* input, int64_t count, float scale, float* output);
  /// The softmax down each of `count` columns, whose rows are `stride` apart.
  void (*softmax_of_columns)(const float* input, int64_t rows, int64_t stride, int64_t count,
                             float* output);
  void (*layer_norm)(const float* input, int64_t count, const float* scale, const float* bias,
                     float epsilon, float* output);
  /// Down each of `count` columns: the sum of the differences from the first row, and of their
  /// squares.
  void (*column_sums)(const float* input, int64_t rows, int64_t count, float* sums, float* squares);
  /// (input - mean) * scale + bias, with one of each for each of `count` columns.
  void (*normalize_columns)(const float* input, int64_t rows, int64_t count, const float* means,
                            const float* scales, const float* biases, float* output);
  /// For each row of `count`, the bias plus its product with the weights.
  void (*weigh_rows)(const float* input, int64_t rows, int64_t count, const float* weights,
                     float bias, float* output);
  /// The largest of each row of `count`, or NaN if it has one.
  void (*largest_of_rows)(const float* input, int64_t rows, int64_t count, float* output);
};

/// Boxes with each coordinate side by side. A place without a box is zero, and overlaps nothing.
struct BoxBlock {
  using Column = std::array<float, kWidestLanes>;
  Column x1{}, y1{}, x2{}, y2{};

  void set(int64_t place, const Box& box) {
    x1[place] = box.x1;
    y1[place] = box.y1;
    x2[place] = box.x2;
    y2[place] = box.y2;
  }
};

/// Likewise for rotated boxes.
struct GaussianBlock {
  BoxBlock::Column x{}, y{}, xx{}, yy{}, xy{};

  void set(int64_t place, const Gaussian& box) {
    x[place] = box.x;
    y[place] = box.y;
    xx[place] = box.xx;
    yy[place] = box.yy;
    xy[place] = box.xy;
  }
};

struct BoxLoops {
  /// The index of the first value above `floor`, or `count`.
  int64_t (*find_above)(const float* values, int64_t count, float floor);
  /// BoxCoder::decode but for `to_sides`, with four deltas for each anchor. The output may be the
  /// anchors.
  void (*decode)(const BoxCoder&, const Box* anchors, const float* deltas, int64_t count,
                 float height, float width, Box* output);
  bool (*overlaps_any)(const Box& box, std::span<const BoxBlock> others, float threshold);
  /// The first place from `first` on where probabilistic_iou()'s term for how far apart the two are
  /// is below `limit`, or the blocks' end.
  int64_t (*find_near)(const Gaussian& box, std::span<const GaussianBlock> others, int64_t first,
                       float limit);
};

GemmLoops gemm_loops(InstructionSet set);
GemmLoops paired_gemm_loops();  ///< For AVX-512.
SparseLoops sparse_loops(InstructionSet set);
WinogradLoops winograd_loops(InstructionSet set, int side);
WinogradLoops strided_winograd_loops(InstructionSet set);  ///< Without transform_weights.
PixelLoops pixel_loops(InstructionSet set);
RowLoops row_loops(InstructionSet set);
BoxLoops box_loops(InstructionSet set);

}  // namespace boxcar::simd
