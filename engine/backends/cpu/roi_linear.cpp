#include "engine/backends/cpu/roi_linear.h"

#include "engine/backends/cpu/bin_row.h"
#include "engine/backends/cpu/roi_align.h"

namespace boxcar::cpu {
namespace {

// The products of a row of bins with so many columns stay in cache until they are pooled. Pooling
// needs that many vectors of sums to keep the processor busy.
constexpr int64_t kLeastPieceColumns = 64;
constexpr int64_t kLeastPieceVectors = 8;
// Pooling a product waits on the cache, and costs as much as this many multiply-adds.
constexpr int64_t kTapCost = 3;
// Bounds a thread's scratch, which has room for the products of every cell.
constexpr int64_t kMostCells = 8192;

class RoiLinearStep {
 public:
  RoiLinearStep(const RoiAlign& pool, RoiProduct product, const Loops& loops,
                const Signature& signature)
      : pool_(pool),
        product_(std::move(product)),
        loops_(loops),
        cell_words_(layout().depth / pool.size / pool.size),
        piece_columns_(std::max(kLeastPieceColumns, kLeastPieceVectors * loops.gemm.lanes)) {
    const Types inputs = RoiLinear::pool_inputs(signature.inputs);
    capacity_ = ceil_div(inputs[0].shape[0], std::max<int64_t>(inputs[1].shape[0], 1));
    first_cells_.push_back(0);
    for (size_t i = RoiAlign::kFirstLevel; i < inputs.size(); ++i) {
      first_cells_.push_back(first_cells_.back() + inputs[i].shape[2] * inputs[i].shape[3]);
    }
  }

  /// The threads' own, then an image's pooled regions, or its partial sums and its cells' words.
  size_t scratch_bytes(int threads) const {
    const bool makes_words = product_.make_words != nullptr && crowded(capacity_);
    const int64_t words = makes_words ? first_cells_.back() * cell_words_ + simd::kWidestLanes : 0;
    return own().bytes(threads) +
           std::max(capacity_ * layout().depth, sums_floats() + words) * sizeof(float);
  }

  void operator()(const Operands& io) const {
    const std::vector<TensorView> inputs = RoiLinear::pool_inputs(io.inputs);
    const std::vector<int64_t> starts = region_starts(inputs[1]);
    const int64_t depth = inputs.back().dim(1) * pool_.size * pool_.size;
    float* shared = own().of(io.scratch, ThreadScope::threads());
    for (int64_t n = 0; n < inputs[1].dim(0); ++n) {
      for (int64_t first = starts[n]; first < starts[n + 1]; first += capacity_) {
        const int64_t count = std::min(capacity_, starts[n + 1] - first);
        auto* output = io.outputs[0].as<std::byte>() + first * row_bytes();
        const std::vector<BinRow> rows = bin_rows_if_cheaper(inputs, first, count);
        if (rows.empty()) {
          product_.pool_first(inputs, n, {first, first + count}, shared, output, io);
          io.count(count * depth * layout().columns);
        } else {
          multiply_first(rows, cells_of(inputs, n, shared + sums_floats()), shared, io);
          add_bin_rows(count, shared, output);
        }
      }
    }
  }

 private:
  const PackedMatrix& layout() const { return product_.layer.layout; }
  int64_t row_bytes() const { return layout().columns * product_.ending.output_bytes(); }
  int64_t sums_floats() const { return capacity_ * pool_.size * layout().columns; }

  /// Past this, too few cells are shared to be worth counting them.
  bool crowded(int64_t regions) const {
    return first_cells_.back() <= std::min(4 * regions, kMostCells);
  }

  ThreadScratch own() const {
    const int64_t slots = pool_.size * first_cells_.back();
    return {std::max(product_.scratch.floats, crowded(capacity_) ? slots * piece_columns_ : 0)};
  }

  std::vector<BinRow> bin_rows_if_cheaper(const std::vector<TensorView>& inputs, int64_t first,
                                          int64_t count) const {
    if (!crowded(count)) return {};
    std::vector<BinRow> rows(pool_.size);
    const std::span<const Box> boxes(inputs[0].as<Box>() + first, count);
    parallel_for(pool_.size, [&](int64_t y, int) {
      rows[y] = bin_row(pool_, inputs, first_cells_, boxes, static_cast<int>(y));
    });
    int64_t cost = 0;
    for (const BinRow& row : rows) {
      cost += std::ssize(row.cells) * cell_words_ + std::ssize(row.slots) * kTapCost;
    }
    if (cost >= count * layout().depth) rows.clear();
    return rows;
  }

  /// Where each of an image's cells has its words.
  std::vector<const float*> cells_of(const std::vector<TensorView>& inputs, int64_t image,
                                     float* room) const {
    std::vector<const float*> cells;
    for (const TensorView& map : std::span(inputs).subspan(RoiAlign::kFirstLevel)) {
      const int64_t count = map.dim(2) * map.dim(3);
      const void* own = map.as<std::byte>() + image * count * map.dim(1) * map.type.element_bytes();
      if (product_.make_words != nullptr) {
        float* words = room + std::ssize(cells) * cell_words_;
        product_.make_words(own, count * map.dim(1), words);
        own = words;
      }
      for (int64_t i = 0; i < count; ++i) {
        cells.push_back(static_cast<const float*>(own) + i * cell_words_);
      }
    }
    return cells;
  }

  /// `sums` gets, for each region, the result of each row of bins.
  void multiply_first(const std::vector<BinRow>& rows, const std::vector<const float*>& cells,
                      float* sums, const Operands& io) const {
    const int64_t columns = layout().columns;
    const int64_t across = ceil_div(columns, piece_columns_);
    parallel_for(pool_.size * across, [&](int64_t index, int thread) {
      const int64_t y = index / across;
      const int64_t column = index % across * piece_columns_;
      const int64_t width = std::min(piece_columns_, columns - column);
      const BinRow& row = rows[y];
      float* products = own().of(io.scratch, thread);
      for (int64_t x = 0, first = 0; x < pool_.size; first = row.bin_ends[x++]) {
        multiply_bin(y * pool_.size + x, cells,
                     std::span(row.cells).first(row.bin_ends[x]).subspan(first),
                     {column, column + width}, products + first * piece_columns_);
      }
      io.count((std::ssize(row.cells) * io.inputs.back().dim(1) + std::ssize(row.slots)) * width);

      std::vector<const float*> pixels;
      for (int64_t region = 0, tap = 0; region < std::ssize(row.region_ends);
           tap = row.region_ends[region++]) {
        pixels.resize(row.region_ends[region] - tap);
        for (size_t i = 0; i < pixels.size(); ++i) {
          pixels[i] = products + row.slots[tap + i] * piece_columns_;
        }
        product_.pool_products(pixels, row.weights.data() + tap, width,
                               sums + (region * pool_.size + y) * columns + column);
      }
    });
  }

  const float* weights_of(int64_t bin, int64_t column) const {
    const int64_t within = bin * cell_words_ % layout().block_depth;
    return product_.layer.weights + layout().offset(bin * cell_words_ - within, column) +
           within * std::min(layout().panel_width, layout().padded_columns - column);
  }

  void multiply_bin(int64_t bin, const std::vector<const float*>& cells,
                    std::span<const int32_t> wanted, Interval columns, float* products) const {
    // In a block of several bins, one's panels do not lie together.
    const int64_t step =
        layout().block_depth == cell_words_ ? piece_columns_ : layout().panel_width;
    const int64_t count = std::ssize(wanted);
    const bool last = (bin + 1) % pool_.size == 0;
    simd::GemmRows job{.depth = cell_words_, .a_ahead = simd::kTileRows * cell_words_};
    for (int64_t column = columns.first; column < columns.end; column += step) {
      job.columns = std::min(step, columns.end - column);
      job.b = weights_of(bin, column);
      if (product_.starts.defined()) {
        job.bias = product_.starts.as<float>() + bin * layout().padded_columns + column;
      }
      WeightsAhead ahead(last ? job.b : weights_of(bin + 1, column),
                         last ? 0 : cell_words_ * job.columns, count);
      for (int64_t tile = 0; tile < count; tile += simd::kTileRows) {
        for (int r = 0; r < simd::kTileRows; ++r) {
          const int64_t slot = std::min(tile + r, count - 1);
          job.a[r] = cells[wanted[slot]];
          job.c[r] = products + slot * piece_columns_ + column - columns.first;
        }
        job.b_ahead = ahead.take();
        product_.gemm.multiply(job);
      }
    }
  }

  void add_bin_rows(int64_t regions, float* sums, std::byte* output) const {
    const int64_t columns = layout().columns;
    const std::vector<float> ones(pool_.size, 1);
    parallel_ranges(regions, 16, [&](int64_t first, int64_t end) {
      std::vector<const float*> terms(pool_.size);
      for (int64_t region = first; region < end; ++region) {
        float* own = sums + region * pool_.size * columns;
        for (int y = 0; y < pool_.size; ++y) terms[y] = own + y * columns;
        loops_.pixels.weighted_sum(terms, ones.data(), columns, own);
        product_.ending.run({own, nullptr, output + region * row_bytes()}, columns);
      }
    });
  }

  RoiAlign pool_;
  RoiProduct product_;
  Loops loops_;
  int64_t cell_words_;
  int64_t piece_columns_;
  int64_t capacity_;                  ///< Regions for each image.
  std::vector<int64_t> first_cells_;  ///< For each level, and then their total.
};

}  // namespace

Step roi_linear_step(const std::string& name, const RoiAlign& pool, const RoiProduct& product,
                     const Loops& loops, const Signature& signature) {
  const RoiLinearStep step(pool, product, loops, signature);
  return {loops.name(name), step, step.scratch_bytes(signature.threads)};
}

Kernel make_kernel(const RoiLinear& op, const Site& site) {
  if (!can_pack(site)) return plain_kernel(op);
  const Gemm gemm(site, site.input(kWeight).type.shape[1]);
  RoiProduct product{gemm.layer(), gemm.layer().loops_among(site.loops),
                     site.loops.pixels.weighted_sum, layer_ending(site, float_sums(site), nullptr)};
  product.scratch = dense_scratch(product.layer.layout);
  product.pool_first = [op, gemm, loops = site.loops](
                           const std::vector<TensorView>& inputs, int64_t image, Interval regions,
                           float* pooled, void* output, const Operands& io) {
    pool_regions(op.pool, loops.pixels, inputs, image, regions.first, regions.end, pooled);
    const GemmLayer layer = gemm.layer();
    multiply_dense({layer,
                    loops,
                    regions.end - regions.first,
                    {pooled, layer.layout.depth},
                    {},
                    static_cast<float*>(output),
                    io});
  };
  return channels_last_kernel(op, [op, product, loops = site.loops](const Signature& signature) {
    return roi_linear_step("roi_linear", op.pool, product, loops, signature);
  });
}

}  // namespace boxcar::cpu
