#pragma once

#include "engine/backends/cpu/coded_weights.h"
#include "engine/backends/cpu/gemm.h"

namespace boxcar::cpu {

/// A Conv or a Linear as rows times packed weights, several to a word: of codes, or of floats cut
/// to bfloat16. A thread's sums stay in its scratch until they are complete, and are then rescaled.
class NarrowGemm {
 public:
  /// On codes. Its results are on `output`, or floats if that is null.
  NarrowGemm(const Site& site, const CodedWeights& weights, const Grid* output);
  /// In bfloat16.
  explicit NarrowGemm(const Site& site);

  Step step(const Signature& signature, std::optional<Window> window) const;

  ThreadScratch scratch() const;
  /// On this thread, for a layer on codes without a residual.
  void multiply(const uint8_t* matrix, int64_t rows, void* output, float* scratch) const;

 private:
  struct Weights {
    PackedMatrix layout;  ///< In words.
    Tensor data;
    Tensor starts;  ///< Of each column's sum: what the input's zero codes add to it, negated.
  };
  struct Range {
    int64_t first;
    int64_t end;
  };

  template <class Word>
  Weights pack(int64_t columns, const Word& word) const;
  template <class Element>
  void run(const RowsOf<Element>& input, const Operands& io) const;
  template <class Element>
  void multiply_piece(const RowsOf<Element>& input, const Residual& residual, Range rows,
                      Range columns, void* output, float* scratch) const;
  int64_t row_words() const;

  simd::Words words_;
  std::string name_;
  simd::NarrowGemmLoops loops_;
  int64_t depth_;  ///< In factors.
  Rescaler ending_;
  std::vector<uint8_t> padding_;
  std::shared_ptr<const Weights> weights_;
};

/// The words in which these weights are multiplied on this processor.
simd::Words words_for(const Loops& loops, bool fit_bytes);

/// The kernel of a Conv or a Linear.
Kernel narrow_kernel(const Op& op, NarrowGemm gemm);

}  // namespace boxcar::cpu
