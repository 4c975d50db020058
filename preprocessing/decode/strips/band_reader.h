#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "preprocessing/decode/codecs/image_bytes.h"
#include "preprocessing/decode/codecs/row_reader.h"
#include "preprocessing/decode/decode.h"

namespace boxcar {

/// The pixels that decode_image() would give before it turns them, a band of rows at a time. For
/// one thread at a time, and of no use after it has failed.
class BandReader {
 public:
  /// Reads the header. Fails with kTooLarge and the cure if the file cannot be read in bands.
  BandReader(ImageBytes bytes, const DecodeOptions& options);

  const RowLayout& layout() const { return layout_; }
  /// 1, or 2 where a fourth channel comes as a second image.
  size_t planes() const { return options_.channels == ImageChannels::kThree ? 1 : 2; }
  /// Of what next() returns.
  size_t band_bytes() const;
  /// The most that it holds besides.
  size_t work_bytes() const;

  /// An image for each plane, of layout().band_rows rows unless it is the last.
  std::vector<Image> next();

 private:
  Size band_size(int top) const;
  void find_scale(int declared_bits);

  ImageBytes bytes_;
  DecodeOptions options_;
  ImageFormat format_;
  std::unique_ptr<RowReader> reader_;
  RowLayout layout_;
  DeepSamples deep_;
  int next_row_ = 0;
};

}  // namespace boxcar
