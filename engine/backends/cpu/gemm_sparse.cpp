#include "engine/backends/cpu/gemm.h"

// After a ReLU, most of a layer's input is zero, and adds nothing to any sum. A thread drops the
// zeros from its rows. Then a small block of weights stays in L1 while one row at a time passes
// over it, and takes only the weights that its values call for.

namespace boxcar::cpu {
namespace {

using simd::kSparseDepth;

// Enough rows to repay fetching the weights, and few enough that their sums stay in L2.
constexpr int64_t kMostRows = 192;
// Below this, threads share rows and divide the columns instead.
constexpr int64_t kLeastRows = 48;
// Bounds the scratch, which has room for rows without a single zero.
constexpr int64_t kMostDepth = 4608;
// The last store of a run may reach a vector past its values.
constexpr int64_t kRunFloats = kMostRows * kSparseDepth + simd::kWidestLanes;
constexpr int64_t kMaskFloats = kMostRows * sizeof(uint64_t) / sizeof(float);

/// A thread's rows without their zeros, and its partial sums.
class SparsePiece {
 public:
  static ThreadScratch scratch(const PackedMatrix& layout, const simd::SparseLoops& loops) {
    return {3 * layout.block_depth + kMostRows * loops.most_columns +
            layout.depth / kSparseDepth * (kMaskFloats + kRunFloats)};
  }

  SparsePiece(const SparseProduct& product, int thread)
      : product_(product),
        layout_(product.layer.layout),
        loops_(product.loops),
        buffer_(scratch(layout_, loops_).of(product.io.scratch, thread)),
        sums_(buffer_ + 3 * layout_.block_depth) {}

  /// Returns the number of values that are left.
  int64_t take_rows(int64_t first_row, int64_t end_row) {
    first_row_ = first_row;
    rows_ = end_row - first_row;
    const int64_t runs = layout_.depth / kSparseDepth;
    std::array<simd::SparseRuns, kMostDepth / kSparseDepth> ends{};
    for (int64_t i = 0; i < runs; ++i) ends[i] = run(i);
    for (int64_t row = first_row; row < end_row; ++row) {
      residual_[row - first_row] = product_.residual(row);
      for (int64_t start = 0; start < layout_.depth; start += layout_.block_depth) {
        const int64_t count = layout_.depth_from(start);
        loops_.compress(product_.words(row, start, count, buffer_), count / kSparseDepth,
                        &ends[start / kSparseDepth]);
      }
    }
    int64_t values = 0;
    for (int64_t i = 0; i < runs; ++i) values += ends[i].values - run(i).values;
    return values;
  }

  void multiply(int64_t column, int64_t columns) const {
    simd::SparseBlock job{.rows = rows_,
                          .columns = columns,
                          .column = column,
                          .activation = product_.layer.activation};
    for (int64_t k = 0; k < layout_.depth; k += kSparseDepth) {
      const bool last = k + kSparseDepth == layout_.depth;
      job.last = last && !product_.finish;
      job.a = run(k / kSparseDepth);
      job.b = weights_at(k, column);
      job.next_b = last ? weights_at(0, (column + columns) % layout_.columns)
                        : weights_at(k + kSparseDepth, column);
      job.panel_stride = layout_.depth_from(block_of(k)) * layout_.panel_width;
      job.start = k == 0 ? product_.layer.bias + column : sums_;
      job.start_stride = k == 0 ? 0 : columns;
      job.residual = k == 0 && product_.residual.defined() ? residual_.data() : nullptr;
      job.c_stride = job.last ? product_.output_stride : columns;
      job.c = job.last ? product_.output + first_row_ * job.c_stride + column : sums_;
      loops_.multiply(job);
    }
    if (!product_.finish) return;
    product_.finish({first_row_, first_row_ + rows_}, {column, column + columns}, sums_);
  }

 private:
  simd::SparseRuns run(int64_t index) const {
    float* start = sums_ + kMostRows * loops_.most_columns + index * (kMaskFloats + kRunFloats);
    return {reinterpret_cast<uint64_t*>(start), start + kMaskFloats};
  }
  int64_t block_of(int64_t k) const { return k - k % layout_.block_depth; }
  const float* weights_at(int64_t k, int64_t column) const {
    return product_.layer.weights + layout_.offset(block_of(k), column) +
           (k - block_of(k)) * layout_.panel_width;
  }

  const SparseProduct& product_;
  const PackedMatrix& layout_;
  const simd::SparseLoops& loops_;
  float* buffer_;
  float* sums_;
  int64_t first_row_ = 0;
  int64_t rows_ = 0;
  std::array<const float*, kMostRows> residual_{};
};

bool is_sparse(const SparseProduct& product) {
  constexpr int64_t kSamples = 61;  // Prime, so that they do not line up with a map's rows.
  const int64_t runs = product.layer.layout.depth / kSparseDepth;
  std::array<float, 3 * kSparseDepth> buffer{};
  std::array<float, kSparseDepth + simd::kWidestLanes> kept{};
  int64_t values = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    uint64_t mask = 0;
    simd::SparseRuns into{&mask, kept.data()};
    product.loops.compress(product.words(i * product.rows / kSamples, i % runs * kSparseDepth,
                                         kSparseDepth, buffer.data()),
                           1, &into);
    values += into.values - kept.data();
  }
  return static_cast<float>(values) < product.loops.worth_it_below * kSamples * kSparseDepth;
}

}  // namespace

ThreadScratch sparse_scratch(const PackedMatrix& layout, const simd::SparseLoops& loops) {
  const bool suits = !layout.is_paired() && layout.depth % kSparseDepth == 0 &&
                     layout.block_depth % kSparseDepth == 0 && layout.depth <= kMostDepth &&
                     layout.columns % loops.least_columns == 0 &&
                     layout.columns > loops.least_columns;
  return suits ? SparsePiece::scratch(layout, loops) : ThreadScratch{0};
}

bool multiply_if_sparse(const SparseProduct& product) {
  if (!is_sparse(product)) return false;
  const simd::SparseLoops& loops = product.loops;
  const int64_t threads = ThreadScope::threads();
  // Columns are dealt out in the loop's narrowest unit, as evenly as they go.
  const int64_t units = product.layer.layout.columns / loops.least_columns;
  const int64_t panels = ceil_div(product.layer.layout.columns, loops.most_columns);
  const auto column_of = [&](int64_t panel) {
    return panel * units / panels * loops.least_columns;
  };
  // Pieces are large, so their number is a multiple of the threads', or just under.
  const int64_t most_down = ceil_div(product.rows, kLeastRows);
  const int64_t across = std::min(panels, ceil_div(threads, most_down));
  const int64_t down =
      std::min(most_down, round_up(ceil_div(product.rows, kMostRows) * across, threads) / across);

  parallel_for(down * across, [&](int64_t index, int thread) {
    const int64_t band = index / across;
    const int64_t first = index % across * panels / across;
    const int64_t end = (index % across + 1) * panels / across;
    SparsePiece piece(product, thread);
    const int64_t values =
        piece.take_rows(band * product.rows / down, (band + 1) * product.rows / down);
    for (int64_t panel = first; panel < end; ++panel) {
      piece.multiply(column_of(panel), column_of(panel + 1) - column_of(panel));
    }
    product.io.count(values * product.factors * (column_of(end) - column_of(first)));
  });
  return true;
}

}  // namespace boxcar::cpu
