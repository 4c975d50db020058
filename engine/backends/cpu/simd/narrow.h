#pragma once

#include "engine/backends/cpu/simd/simd.h"

// The inner loops for numbers of 8 and 16 bits.

namespace boxcar::simd {

/// What a GemmRows has in each 32-bit word of its rows and weights. Its depth counts words, and it
/// takes no residual and no activation. Integer sums, and their bias, are exact int32.
enum class Words {
  kBytes,       ///< Four unsigned bytes of a row, and four signed ones of weights. Needs VNNI.
  kShorts,      ///< Two int16.
  kVnniShorts,  ///< The same, in one instruction.
  kBF16,        ///< Two bfloat16, with float sums.
};

constexpr int64_t factors_in(Words words) { return words == Words::kBytes ? 4 : 2; }

struct NarrowGemmLoops {
  GemmLoops gemm;
  SparseLoops sparse;
  /// Makes words of `count` codes, or for kBF16 floats, and fills the last with zeros. `words` has
  /// room for a vector more. Null for kBytes, where codes are words as they lie.
  void (*make_words)(const void* row, int64_t count, float* words);
};

enum class Stored { kFloats, kSums, kCodes };

/// x = activation(input * scale + bias + residual * residual's scale), with numbers for each
/// column, which are padded to a whole vector.
struct Rescale {
  const float* scales = nullptr;
  const float* biases = nullptr;
  const float* residual_scales = nullptr;
  /// With no activation or a ReLU, the result is max(x, floor); to be a code, x has to be in steps
  /// from the first code already.
  const float* floors = nullptr;
  /// With any other, a code is x * inverse + zero.
  Activation activation = Activation::kNone;
  const float* inverses = nullptr;
  const float* zeros = nullptr;
  /// If set, the residual and these are added after the activation, and there are no floors.
  const float* last_biases = nullptr;
};

/// Each points at the first column to do. The output may be either of the others.
struct RescaleRow {
  const void* input = nullptr;
  const void* residual = nullptr;
  void* output = nullptr;
};

using RescaleLoop = void (*)(const Rescale&, std::span<const RescaleRow> rows, int64_t first_column,
                             int64_t columns);

/// A residual or an output is never kSums.
struct RescaleForm {
  Stored input = Stored::kFloats;
  bool has_residual = false;
  Stored residual = Stored::kFloats;
  Stored output = Stored::kFloats;
  Activation activation = Activation::kNone;
  bool adds_last = false;
};

using CodePixels = std::span<const uint8_t* const>;

struct CodeLoops {
  RescaleLoop (*rescale_for)(const RescaleForm&);
  void (*maximum)(CodePixels pixels, int64_t channels, uint8_t* output);
  void (*weighted_sum)(CodePixels pixels, const float* weights, int64_t channels, float* output);
  /// Of int32, as a product of words leaves them.
  void (*weighted_sum_of_sums)(Pixels pixels, const float* weights, int64_t channels,
                               float* output);
};

/// Winograd's F(4x4, 3x3) in integers. Its weights are transformed by kWholeWeights, which is the
/// usual matrix with each row brought to whole numbers, so that no product is rounded.
struct ShortWinogradLoops {
  static constexpr int kSide = 4;
  static constexpr int64_t kChannelMultiple = 32;
  static constexpr std::array<std::array<int, 3>, kSide + 2> kWholeWeights = {
      {{1, 0, 0}, {1, 1, 1}, {1, -1, 1}, {1, 2, 4}, {1, -2, 4}, {0, 0, 1}}};

  /// The codes less their `zeros`, as int16. `stride` counts words.
  void (*transform_input)(const WinogradPixels<const uint8_t>& pixels, const uint8_t* zeros,
                          int64_t channels, int64_t ahead, float* tile, int64_t stride);
  /// From int32 to the direct algorithm's sums, as floats: `channels` for each pixel in turn.
  void (*transform_output)(const float* tile, int64_t stride, int64_t channels, float* pixels);
};

/// The processor must have these words; see instruction_set.h.
NarrowGemmLoops narrow_gemm_loops(InstructionSet set, Words words);
CodeLoops code_loops(InstructionSet set);
ShortWinogradLoops short_winograd_loops(InstructionSet set);

}  // namespace boxcar::simd
