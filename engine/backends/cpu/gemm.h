#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "engine/backends/cpu/gemm_rows.h"
#include "engine/backends/cpu/packed_matrix.h"

namespace boxcar::cpu {

/// A layer's packed weights, and what follows their product.
struct GemmLayer {
  PackedMatrix layout;
  const float* weights;
  const float* bias;  ///< Padded to a whole vector.
  Activation activation;
  bool adds_last = false;

  const simd::GemmLoops& loops_among(const Loops& all) const {
    return layout.is_paired() ? all.paired : all.gemm;
  }
};

/// One run of a layer. The output may be the residual.
struct Product {
  const GemmLayer& layer;
  const Loops& loops;
  int64_t rows;
  const InputRows& input;
  Residual residual;
  float* output;
  const Operands& io;
  int64_t output_stride = layer.layout.columns;
  const int32_t* listed = nullptr;  ///< The pixel of each row, if not all are wanted.
};

/// Enough rows to repay fetching a block of weights from memory.
inline constexpr int64_t kMostPieceRows = 240;

/// The extent of one thread's piece of the result.
struct Piece {
  int64_t rows;
  int64_t columns;
};
/// `widest` is a multiple of the layout's panels.
Piece piece_for(const PackedMatrix& layout, int64_t rows, int threads, int64_t widest);

/// The window of a convolution, unless its input is a matrix as it lies.
std::optional<Window> window_to_gather(const Op& layer, const Signature& signature);

/// For the step of a layer that reads its input under `window`, or else as a matrix.
std::function<bool(const Part&)> layer_takes_part(const Signature& signature,
                                                  const std::optional<Window>& window);

// Two ways to the same result. In both, a sum starts from the bias and the residual and runs along
// the depth from first to last, so nothing depends on the way, the batch or the thread count.
// Paired products round in another way, so a layer that has those never skips zeros.
ThreadScratch dense_scratch(const PackedMatrix& layout);
void multiply_dense(const Product& product);

struct Interval {
  int64_t first;
  int64_t end;
};

/// A Product whose rows may be words of any kind.
struct SparseProduct {
  const GemmLayer& layer;
  const simd::SparseLoops& loops;
  int64_t rows;
  /// `count` words of a row from `first` on. `buffer` has room for three times a block's depth.
  std::function<const float*(int64_t row, int64_t first, int64_t count, float* buffer)> words;
  int64_t factors;  ///< In a word.
  const Operands& io;
  Residual residual;
  float* output;
  /// In place of those two: it takes each block of complete sums, which lie end to end.
  std::function<void(Interval rows, Interval columns, const float* sums)> finish;
  int64_t output_stride = layer.layout.columns;
};

/// Empty for a layout that does not suit.
ThreadScratch sparse_scratch(const PackedMatrix& layout, const simd::SparseLoops& loops);
/// Does nothing, and returns false, unless a sample of the input has enough zeros.
bool multiply_if_sparse(const SparseProduct& product);

/// For each element of a row, which has its taps in order, where a filter has the weight for it.
std::vector<int64_t> places_in_filter(const Tensor& weight);

/// Whether the node's weights are constant, and the loops have its activation.
bool can_pack(const Site& site);

/// Whether a ReLU, or whoever gives the graph its input, may have left zeros that are worth
/// skipping.
bool may_have_zeros(const Site& site);

/// A Conv or a Linear as rows times packed weights.
class Gemm {
 public:
  /// By default it chooses the depth of its blocks.
  explicit Gemm(const Site& site, int64_t block_depth = 0);

  /// Without `window`, the input is a matrix as it lies.
  Step step(const Signature& signature, std::optional<Window> window = {}) const;
  GemmLayer layer() const {
    return {weights_->layout, weights_->data.as<float>(), bias_.as<float>(), activation_,
            adds_last_};
  }

 private:
  struct Weights {
    PackedMatrix layout;
    Tensor data;
  };

  Loops loops_;
  Activation activation_;
  bool adds_last_;
  bool may_skip_zeros_;
  std::shared_ptr<const Weights> weights_;
  Tensor bias_;
};

}  // namespace boxcar::cpu
