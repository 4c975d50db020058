#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/input/input_spec.h"
#include "preprocessing/decode/codecs/tiff_file.h"

namespace boxcar {

/// The strips or tiles of a TIFF's page, decompressed one at a time.
class TiffBlocks {
 public:
  /// `file` must outlive it. `image` is the page's size.
  TiffBlocks(const TiffFile& file, Size image);

  /// Of one block.
  Size size() const { return block_; }
  /// The bytes of a row of one plane of a block.
  int64_t row_bytes() const;
  /// A block of the caller's, and up to two of the codec's.
  size_t decoding_bytes() const;

  /// Makes each row of a tall strip a block, if its compression allows. Blocks must then be read in
  /// order.
  void split_tall_strips();
  bool split() const { return strip_rows_ > 0; }
  /// The most that libtiff holds of a file that is not in memory: its tags, the table of blocks and
  /// the largest block as it is stored.
  size_t stored_bytes() const;

  /// Reads the `rows` that lie in the image of the block whose first pixel is at `left` and `top`.
  /// `to` has room for a whole block.
  void read(int left, int top, int plane, int rows, uint8_t* to);
  /// It comes before libtiff's RGBA interface reads blocks for itself.
  void prepare_for_rgba();

 private:
  /// Where an uncompressed block begins. Fails unless it lies in the file and has `wanted` bytes.
  uint64_t plain_start(uint32_t block, uint64_t wanted) const;
  void read_plain_row(int y, int plane, uint8_t* to);

  const TiffFile& file_;
  bool tiled_;
  bool planar_;
  int compression_;
  int samples_;
  int bits_;
  Size block_;
  int strip_rows_ = 0;          ///< Of the file's own strips, once they are split.
  std::vector<uint8_t> plain_;  ///< An uncompressed row or tile, as it is stored.
};

}  // namespace boxcar
