#include "preprocessing/decode/strips/band_reader.h"

#include <algorithm>
#include <utility>

#include "engine/base/error.h"
#include "preprocessing/decode/codecs/formats.h"

namespace boxcar {

BandReader::BandReader(ImageBytes bytes, const DecodeOptions& options)
    : bytes_(std::move(bytes)), options_(options), format_(recognize_format(bytes_)) {
  explained(format_, [&] {
    const Codec codec = codec_for(format_);
    if (planes() == 2 && codec.decode_four == nullptr) fail_without_four_channels();
    if (codec.open_rows == nullptr) fail_without_strips("only JPEG, TIFF and PNG can");
    reader_ = codec.open_rows(bytes_, options_);
    layout_ = reader_->layout();
    const size_t needed = band_bytes() + work_bytes();
    if (needed > RowLayout::kMostBytes) {
      fail_without_strips(cat("its strips or tiles are so large that one row of them takes ",
                              needed >> 20U, " MiB"));
    }
  });
}

Size BandReader::band_size(int top) const {
  const Size size = layout_.stored.size;
  return {std::min(layout_.band_rows, size.height - top), size.width};
}

size_t BandReader::band_bytes() const { return planes() * Image::bytes_for(band_size(0)); }

size_t BandReader::work_bytes() const {
  return layout_.stored.work_bytes + kCodecOverhead +
         (planes() == 2 ? 4 * pixel_count(band_size(0)) : 0);
}

std::vector<Image> BandReader::next() {
  return explained(format_, [&] {
    if (next_row_ == 0 && layout_.declared_bits) find_scale(*layout_.declared_bits);
    const Size size = band_size(next_row_);
    std::vector<Image> band{Image(size)};
    if (planes() == 1) {
      reader_->read(size.height, deep_, band[0].data());
      if (options_.prefer_grey && format_ == ImageFormat::kPng) make_png_grey(band[0]);
    } else {
      std::vector<uint8_t> pixels(4 * pixel_count(size));
      reader_->read(size.height, deep_, pixels.data());
      band.emplace_back(size);
      split_four_channels(pixels.data(), band[0], band[1]);
    }
    check_image_bits(options_, deep_.largest);
    next_row_ += size.height;
    return band;
  });
}

// A band that has been given out cannot be scaled again, so this reads ahead until the values leave
// no doubt, and then starts over.
void BandReader::find_scale(int declared_bits) {
  DeepSamples seen;
  const Size size = layout_.stored.size;
  if (!bits_are_settled(declared_bits, options_, seen.largest)) {
    std::vector<uint8_t> pixels((planes() == 1 ? 3 : 4) * pixel_count(band_size(0)));
    for (int top = 0; top < size.height && !bits_are_settled(declared_bits, options_, seen.largest);
         top += layout_.band_rows) {
      reader_->read(band_size(top).height, seen, pixels.data());
    }
    reader_.reset();
    reader_ = codec_for(format_).open_rows(bytes_, options_);
    const RowLayout again = reader_->layout();
    if (again.stored.size != size || again.band_rows != layout_.band_rows ||
        again.stored.work_bytes != layout_.stored.work_bytes) {
      fail_damaged("it changed while it was read");
    }
  }
  deep_.bits = bits_in_use(declared_bits, options_, seen.largest);
}

}  // namespace boxcar
