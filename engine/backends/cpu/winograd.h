#pragma once

#include <memory>
#include <vector>

#include "engine/backends/cpu/gemm_rows.h"
#include "engine/backends/cpu/packed_matrix.h"

// Winograd's F(4x4, 3x3) does 2.25 multiplies for an output, and F(6x6, 3x3) does 1.78, where the
// direct way does 9. A thread transforms a group of tiles into its own scratch, multiplies each of
// a tile's positions by weights transformed at load, and transforms back. At a stride of 2 it does
// 5.06, and a position is the sum of up to four terms.

namespace boxcar::cpu {

/// One line more than `floats`, so that the positions fall in different cache sets.
constexpr int64_t skewed(int64_t floats) { return floats + simd::kWidestLanes; }

struct WinogradWeights {
  WinogradWeights(const PackedMatrix& layout, int64_t terms)
      : layout(layout), data(f32({terms, stride()})) {}
  int64_t stride() const { return skewed(layout.size()); }

  PackedMatrix layout;  ///< Of one term.
  Tensor data;
};

/// Some terms of a transformed tile, which are summed into one position.
struct WinogradPosition {
  int64_t first_term;  ///< Counted row by row.
  int64_t rows;
  int64_t columns;
  /// Its weights are one matrix, in the room of as many terms from this one on.
  int64_t first_weights;
};

/// Those of a tile of `size` terms a side.
std::vector<WinogradPosition> winograd_positions(int64_t size, int stride);

/// Deals out the tiles and multiplies them. The transforms are a subclass's.
class Winograd {
 public:
  virtual ~Winograd() = default;

  static Kernel kernel(std::string name, std::shared_ptr<const Winograd> winograd);

 protected:
  // More tiles reuse each weight more often; fewer keep the scratch in cache.
  static constexpr int64_t kMostTiles = 48;
  // The weights that are in use, and those being fetched, both stay in L2.
  static constexpr int64_t kChunkColumns = 64;

  /// Some consecutive tiles, and some of their output channels.
  struct Piece {
    int64_t first_tile;
    int64_t tiles;
    int64_t first_column;
    int64_t columns;
  };

  Winograd(const Window& window, int64_t side, const simd::GemmLoops& gemm,
           std::shared_ptr<const WinogradWeights> weights)
      : window_(window),
        side_(side),
        size_((side - 1) * window.stride + 3),
        positions_(winograd_positions(size_, window.stride)),
        gemm_(gemm),
        weights_(std::move(weights)) {}

  /// The scratch that transformed_weights() takes.
  virtual ThreadScratch room_for_weights() const { return {0}; }
  /// Called once in a run. Each term's weights lie WinogradWeights::stride() after the last's.
  virtual const float* transformed_weights(float* /*room*/) const {
    return weights_->data.as<float>();
  }
  /// Writes a row of the weights' depth for each tile, with its terms input_stride() apart.
  virtual void transform_inputs(const Piece& piece, const Operands& io, float* inputs) const = 0;
  /// Reads kChunkColumns for each tile, with its positions product_stride() apart.
  virtual void transform_outputs(const Piece& piece, const float* products,
                                 const Operands& io) const = 0;

  const WinogradWeights& weights() const { return *weights_; }
  int64_t input_stride() const { return skewed(kMostTiles * weights_->layout.depth); }
  static int64_t product_stride() { return skewed(kMostTiles * kChunkColumns); }

  /// The pixels that a tile reads, with `padding` for those outside the image.
  template <class Element>
  void find_inputs(int64_t tile, const Operands& io, const Element* padding,
                   simd::WinogradPixels<const Element>& pixels) const {
    const MapShape in(io.inputs[kInput]);
    const Corner corner(tile, MapShape(io.outputs[0].shape()), side_);
    const int64_t top = window_.source(corner.y, 0);
    const int64_t left = window_.source(corner.x, 0);
    const int64_t size = size_;
    const int64_t first = std::max<int64_t>(-left, 0);
    const int64_t end = std::min(size, in.width - left);
    if (top < 0 || top + size > in.height || end - first < size) pixels.fill(padding);
    for (int64_t y = std::max<int64_t>(-top, 0); y < std::min(size, in.height - top); ++y) {
      const int64_t line = in.offset(corner.n, top + y, left);
      for (int64_t x = first; x < end; ++x)
        pixels[y * size + x] = io.inputs[kInput].as<Element>() + (line + x * in.pitch);
    }
  }

  /// Calls `body(place in the tile, pixel of the batch)` for each result that is in the image.
  template <class Body>
  void each_output(int64_t tile, const MapShape& out, const Body& body) const {
    const Corner corner(tile, out, side_);
    for (int64_t y = 0; y < std::min(side_, out.height - corner.y); ++y) {
      const int64_t first = (corner.n * out.height + corner.y + y) * out.width + corner.x;
      for (int64_t x = 0; x < std::min(side_, out.width - corner.x); ++x) {
        body(y * side_ + x, first + x);
      }
    }
  }

 private:
  /// A tile's first output pixel.
  struct Corner {
    Corner(int64_t tile, const MapShape& out, int64_t side) {
      const int64_t line = tile / ceil_div(out.width, side);
      n = line / ceil_div(out.height, side);
      y = line % ceil_div(out.height, side) * side;
      x = tile % ceil_div(out.width, side) * side;
    }
    int64_t n, y, x;
  };

  int64_t terms() const { return size_ * size_; }
  ThreadScratch scratch() const {
    return {terms() * input_stride() + std::ssize(positions_) * product_stride()};
  }
  void run(const Operands& io) const;
  void multiply(const Piece& piece, const float* inputs, const float* weights,
                float* products) const;

  Window window_;
  int64_t side_;
  int64_t size_;  ///< The side of the pixels that a tile reads.
  std::vector<WinogradPosition> positions_;
  simd::GemmLoops gemm_;
  std::shared_ptr<const WinogradWeights> weights_;
};

}  // namespace boxcar::cpu
