#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "preprocessing/decode/codecs/row_reader.h"
#include "preprocessing/decode/codecs/tiff_blocks.h"
#include "preprocessing/decode/codecs/tiff_file.h"

namespace boxcar {

/// A TIFF's page. Grey, RGB and CMYK of 8 to 16 bits are read here, a strip or a tile at a
/// time: libtiff's RGBA interface would multiply in the alpha and round otherwise than Pillow. It
/// takes all the rest: palettes, fewer bits, YCbCr and Lab. For one thread.
class TiffPage {
 public:
  /// Rows that begin at the top of a strip or a tile, and end at the bottom of one or of the page.
  struct Band {
    int top = 0;
    int rows = 0;
  };

  TiffPage(const ImageBytes& bytes, tdir_t page);

  Size size() const { return size_; }
  /// For decoding it whole.
  StoredImage header(const DecodeOptions& options) const;
  /// As in RowLayout.
  std::optional<int> declared_bits() const;
  /// Readies it to be read in bands, from the top down.
  RowLayout plan_bands(const DecodeOptions& options);

  bool has_four_samples() const { return colors_ == 3 && samples_ == 4; }
  bool is_first_of_four() const { return TIFFNumberOfDirectories(file_.get()) == 4; }
  /// Whether it can be one channel of the image that begins with `first`.
  bool is_channel_of(const TiffPage& first) const;

  // `pixels` are those of the band, and `deep` is used only for 16-bit samples.
  void read_rgb(Band band, DeepSamples& deep, uint8_t* pixels);
  /// As OpenCV reads them, which is how a network of four channels has met its images.
  void read_four_samples(Band band, DeepSamples& deep, uint8_t* pixels);
  /// Writes every fourth byte.
  void read_channel(Band band, DeepSamples& deep, uint8_t* pixels);

 private:
  using Samples = std::array<uint8_t, 4>;

  static Size checked_size(const TiffFile& file);
  int first_extra_sample() const;
  void find_colors();
  template <class Take>
  void read_runs(Band band, int planes, const Take& take);
  template <class Store>
  void read_samples(Band band, int used, DeepSamples& deep, const Store& store);
  void to_rgb(const Samples& channels, uint8_t* out) const;
  void read_through_rgba(Band band, uint8_t* pixels);

  TiffFile file_;
  Size size_;
  int bits_;
  int samples_;
  uint16_t photometric_;
  bool planar_;
  TiffBlocks blocks_;
  int colors_ = 0;  ///< 1, 3 or 4; 0 where libtiff converts.
  bool premultiplied_ = false;
};

}  // namespace boxcar
