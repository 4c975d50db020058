#pragma once

#include "engine/backends/cpu/coded_weights.h"
#include "engine/backends/cpu/gemm.h"

namespace boxcar::cpu {

/// A Conv or a Linear as rows times packed weights, several to a word: of codes, or of floats cut
/// to bfloat16. A thread's sums stay in its scratch until they are complete, and are then rescaled.
class NarrowGemm {
 public:
  /// On codes. Its results are on `output`, or floats if that is null. A block of its weights is a
  /// multiple of `block_words` deep.
  NarrowGemm(const Site& site, const CodedWeights& weights, const Grid* output,
             int64_t block_words = simd::kSparseDepth);
  /// In bfloat16.
  explicit NarrowGemm(const Site& site);

  Step step(const Signature& signature, std::optional<Window> window) const;

  ThreadScratch scratch() const;
  /// On this thread, for a layer on codes without a residual.
  void multiply(const uint8_t* matrix, int64_t rows, void* output, float* scratch) const;
  /// Likewise on all threads, in the step's scratch.
  void spread(const uint8_t* matrix, int64_t rows, void* output, const Operands& io) const;

  /// The vectors' loops, which can read its weights even where it uses AMX.
  const simd::NarrowGemmLoops& loops() const { return loops_; }
  GemmLayer layer() const {
    return {weights_->layout, weights_->data.as<float>(), weights_->starts.as<float>(), {}};
  }

 private:
  struct Weights {
    PackedMatrix layout;  ///< In words. For AMX, zeros fill its depth to whole tiles.
    Tensor data;
    Tensor starts;  ///< Of each column's sum: what the input's zero codes add to it, negated.
  };
  template <class Element>
  struct Job {
    RowsOf<Element> input;
    int64_t rows;
    Residual residual;
    void* output;
    int64_t output_stride;
    const int32_t* listed = nullptr;  ///< The pixel of each row, if not all are wanted.
  };

  template <class Word>
  Weights pack(int64_t columns, int64_t block_words, const Word& word) const;
  template <class Element>
  const float* words_of(const RowsOf<Element>& input, int64_t row, Interval words, float* buffer,
                        float* spare) const;
  template <class Element>
  void take_tiles(const RowsOf<Element>& input, const RowRange& rows, Interval words,
                  simd::GemmRows& tile, float* scratch) const;
  template <class Element>
  void finish(const Job<Element>& job, Interval rows, Interval columns, const float* sums,
              int64_t stride) const;
  template <class Element>
  void multiply_piece(const Job<Element>& job, Interval rows, Interval columns,
                      float* scratch) const;
  template <class Element>
  void multiply_piece_on_amx(const Job<Element>& job, Interval rows, Interval columns,
                             float* scratch) const;
  template <class Element>
  void run_dense(const Job<Element>& job, const Operands& io) const;
  template <class Element>
  bool run_if_sparse(const Job<Element>& job, const Operands& io) const;
  template <class Element>
  void run_on(const Operands& io, const std::optional<Window>& window,
              const Element* padding) const;
  void run_on_halves(const Operands& io, const Window& window, std::byte* room) const;
  /// Whether its rows have to be made into words. Elements of two bytes are halves of words
  /// already.
  template <class Element>
  bool makes_words() const {
    return sizeof(Element) != 2 && loops_.make_words != nullptr;
  }
  int64_t depth_in_words() const { return ceil_div(depth_, factors_in(words_)); }
  int64_t row_words() const;
  /// Empty if it never skips zeros.
  ThreadScratch scratch_to_skip_zeros() const;

  simd::Words words_;
  const simd::AmxLoops* amx_;  ///< Null where the vectors multiply.
  std::string name_;
  simd::NarrowGemmLoops loops_;
  int64_t depth_;  ///< In factors.
  Rescaler ending_;
  std::vector<uint8_t> padding_;
  std::vector<uint16_t> wide_padding_;
  bool does_every_cell_;
  std::shared_ptr<const Weights> weights_;
};

/// The words in which these weights are multiplied on this processor.
simd::Words words_for(const Loops& loops, bool fit_bytes);

/// The kernel of a Conv or a Linear.
Kernel narrow_kernel(const Op& op, NarrowGemm gemm);

}  // namespace boxcar::cpu
