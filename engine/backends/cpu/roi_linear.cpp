#include "engine/backends/box_lists.h"
#include "engine/backends/cpu/gemm.h"
#include "engine/backends/cpu/roi_align.h"

// Pooling and the layer after it are both linear, so they can go in either order. Pooling first
// multiplies each bin's weights by every region. Multiplying first does so by every cell that the
// bin reads in any region, and pools the products. That is less work where many regions crowd onto
// a coarse map, as in MobileNet. Each image takes its own cheaper way.

namespace boxcar::cpu {
namespace {

// The products of a row of bins with so many columns stay in cache until they are pooled.
constexpr int64_t kPieceColumns = 64;
// Pooling a product waits on the cache, and costs as much as this many multiply-adds.
constexpr int64_t kTapCost = 3;
// Bounds a thread's scratch, which has room for the products of every cell.
constexpr int64_t kMostCells = 8192;

/// What one row of bins reads, over an image's regions. A slot is a cell under one of the bins.
struct BinRow {
  std::vector<const float*> cells;   ///< For each slot.
  std::vector<int64_t> bin_ends;     ///< In slots.
  std::vector<int32_t> slots;        ///< For each tap.
  std::vector<float> weights;        ///< For each tap.
  std::vector<int64_t> region_ends;  ///< In taps.
};

class RoiLinearStep {
 public:
  RoiLinearStep(const RoiAlign& pool, const GemmLayer& layer, const Loops& loops,
                const Signature& signature)
      : pool_(pool), layer_(layer), loops_(loops) {
    const Types inputs = RoiLinear::pool_inputs(signature.inputs);
    capacity_ = ceil_div(inputs[0].shape[0], std::max<int64_t>(inputs[1].shape[0], 1));
    first_cells_.push_back(0);
    for (size_t i = RoiAlign::kFirstLevel; i < inputs.size(); ++i) {
      first_cells_.push_back(first_cells_.back() + inputs[i].shape[2] * inputs[i].shape[3]);
    }
  }

  /// The threads' own, then an image's pooled regions or partial sums.
  size_t scratch_bytes(int threads) const {
    const int64_t each = std::max(layer_.layout.depth, pool_.size * layer_.layout.columns);
    return own().bytes(threads) + capacity_ * each * sizeof(float);
  }

  void operator()(const Operands& io) const {
    const std::vector<TensorView> inputs = RoiLinear::pool_inputs(io.inputs);
    const std::vector<int64_t> starts = region_starts(inputs[1]);
    float* shared = own().of(io.scratch, ThreadScope::threads());
    for (int64_t n = 0; n < inputs[1].dim(0); ++n) {
      for (int64_t first = starts[n]; first < starts[n + 1]; first += capacity_) {
        const int64_t count = std::min(capacity_, starts[n + 1] - first);
        float* output = io.outputs[0].as<float>() + first * layer_.layout.columns;
        const std::vector<BinRow> rows = bin_rows_if_cheaper(inputs, n, first, count);
        if (!rows.empty()) {
          multiply_first(rows, count, shared, output, io);
          continue;
        }
        pool_regions(pool_, loops_.pixels, inputs, n, first, first + count, shared);
        multiply_dense({layer_, loops_, count, {shared, layer_.layout.depth}, {}, output, io});
        io.count(count * layer_.layout.depth * layer_.layout.columns);
      }
    }
  }

 private:
  /// Past this, too few cells are shared to be worth counting them.
  bool crowded(int64_t regions) const {
    return first_cells_.back() <= std::min(4 * regions, kMostCells);
  }

  ThreadScratch own() const {
    const int64_t slots = pool_.size * first_cells_.back();
    return {std::max(dense_scratch(layer_.layout).floats,
                     crowded(capacity_) ? slots * kPieceColumns : 0)};
  }

  std::vector<BinRow> bin_rows_if_cheaper(const std::vector<TensorView>& inputs, int64_t image,
                                          int64_t first, int64_t count) const {
    if (!crowded(count)) return {};
    std::vector<BinRow> rows(pool_.size);
    parallel_for(pool_.size, [&](int64_t y, int) {
      rows[y] = bin_row(inputs, image, {inputs[0].as<Box>() + first, static_cast<size_t>(count)},
                        static_cast<int>(y));
    });
    int64_t cost = 0;
    for (const BinRow& row : rows) {
      cost += std::ssize(row.cells) * layer_.layout.block_depth + std::ssize(row.slots) * kTapCost;
    }
    if (cost >= count * layer_.layout.depth) rows.clear();
    return rows;
  }

  BinRow bin_row(const std::vector<TensorView>& inputs, int64_t image, std::span<const Box> boxes,
                 int y) const {
    // Taps first get a number from their bin and cell, and then slots in the order of those.
    const int64_t cells = first_cells_.back();
    std::vector<const float*> read(pool_.size * cells);
    BinRow row;
    Taps down;
    Taps across;
    for (const Box& box : boxes) {
      if (const size_t level = pool_.level_of(box); level < pool_.scales.size()) {
        const TensorView& map = inputs[RoiAlign::kFirstLevel + level];
        const MapShape in(map.shape());
        find_taps(pool_.bins(box.y1, box.y2, level), y, in.height, down);
        const RoiAlign::Bins horizontal = pool_.bins(box.x1, box.x2, level);
        for (int x = 0; x < pool_.size; ++x) {
          find_taps(horizontal, x, in.width, across);
          for (const Tap& i : down) {
            for (const Tap& j : across) {
              const int64_t number = x * cells + first_cells_[level] + i.cell * in.width + j.cell;
              read[number] = map.as<float>() + in.offset(image, i.cell, j.cell);
              row.slots.push_back(static_cast<int32_t>(number));
              row.weights.push_back(i.weight * j.weight);
            }
          }
        }
      }
      row.region_ends.push_back(std::ssize(row.slots));
    }

    std::vector<int32_t> slot_of(read.size());
    for (int64_t number = 0; number < std::ssize(read); ++number) {
      slot_of[number] = static_cast<int32_t>(row.cells.size());
      if (read[number] != nullptr) row.cells.push_back(read[number]);
      if ((number + 1) % cells == 0) row.bin_ends.push_back(std::ssize(row.cells));
    }
    for (int32_t& slot : row.slots) slot = slot_of[slot];
    return row;
  }

  /// `sums` gets, for each region, the result of each row of bins.
  void multiply_first(const std::vector<BinRow>& rows, int64_t count, float* sums, float* output,
                      const Operands& io) const {
    const int64_t columns = layer_.layout.columns;
    const int64_t across = ceil_div(columns, kPieceColumns);
    parallel_for(pool_.size * across, [&](int64_t index, int thread) {
      const int64_t y = index / across;
      const int64_t column = index % across * kPieceColumns;
      const int64_t width = std::min(kPieceColumns, columns - column);
      const BinRow& row = rows[y];
      float* products = own().of(io.scratch, thread);
      multiply_cells(row, y, column, width, products);
      io.count((std::ssize(row.cells) * layer_.layout.block_depth + std::ssize(row.slots)) * width);

      std::vector<const float*> pixels;
      for (int64_t region = 0, tap = 0; region < count; tap = row.region_ends[region++]) {
        pixels.resize(row.region_ends[region] - tap);
        for (size_t i = 0; i < pixels.size(); ++i) {
          pixels[i] = products + row.slots[tap + i] * kPieceColumns;
        }
        loops_.pixels.weighted_sum(pixels, row.weights.data() + tap, width,
                                   sums + (region * pool_.size + y) * columns + column);
      }
    });

    const std::vector<float> ones(pool_.size + 1, 1);
    parallel_ranges(count, 16, [&](int64_t first, int64_t end) {
      std::vector<const float*> terms(pool_.size + 1, layer_.bias);
      for (int64_t region = first; region < end; ++region) {
        for (int y = 0; y < pool_.size; ++y) terms[y] = sums + (region * pool_.size + y) * columns;
        float* result = output + region * columns;
        loops_.pixels.weighted_sum(terms, ones.data(), columns, result);
        loops_.rows.activate(layer_.activation, result, columns, result);
      }
    });
  }

  void multiply_cells(const BinRow& row, int64_t y, int64_t column, int64_t width,
                      float* products) const {
    const PackedMatrix& layout = layer_.layout;
    const int64_t channels = layout.block_depth;
    simd::GemmRows job{.depth = channels, .columns = width, .a_ahead = simd::kTileRows * channels};
    for (int64_t x = 0, first = 0; x < pool_.size; first = row.bin_ends[x++]) {
      const int64_t start = (y * pool_.size + x) * channels;
      const int64_t end = row.bin_ends[x];
      job.b = layer_.weights + layout.offset(start, column);
      WeightsAhead ahead(job.b + channels * layout.padded_columns,
                         x + 1 < pool_.size ? channels * width : 0, end - first);
      for (int64_t tile = first; tile < end; tile += simd::kTileRows) {
        for (int r = 0; r < simd::kTileRows; ++r) {
          const int64_t slot = std::min(tile + r, end - 1);
          job.a[r] = row.cells[slot];
          job.c[r] = products + slot * kPieceColumns;
        }
        job.b_ahead = ahead.take();
        loops_.gemm.multiply(job);
      }
    }
  }

  RoiAlign pool_;
  GemmLayer layer_;  ///< With a block for each bin.
  Loops loops_;
  int64_t capacity_;                  ///< Regions for each image.
  std::vector<int64_t> first_cells_;  ///< For each level, and then their total.
};

}  // namespace

Kernel make_kernel(const RoiLinear& op, const Site& site) {
  if (!can_pack(site)) return plain_kernel(op);
  const Gemm gemm(site, site.input(kWeight).type.shape[1]);
  return channels_last_kernel(op, [op, gemm, loops = site.loops](const Signature& signature) {
    const RoiLinearStep step(op.pool, gemm.layer(), loops, signature);
    return Step{loops.name("roi_linear"), step, step.scratch_bytes(signature.threads)};
  });
}

}  // namespace boxcar::cpu
