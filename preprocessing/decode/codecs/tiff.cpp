#include <deque>
#include <memory>

#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/codecs/deep_samples.h"
#include "preprocessing/decode/codecs/row_reader.h"
#include "preprocessing/decode/codecs/tiff_page.h"

namespace boxcar {
namespace {

/// The pages that make the image: the first, or four grey ones for a model of four channels.
class TiffReader final : public RowReader {
 public:
  TiffReader(const ImageBytes& bytes, const DecodeOptions& options) : options_(options) {
    const TiffPage& first = pages_.emplace_back(bytes, 0);
    if (options.channels == ImageChannels::kThree || first.has_four_samples()) return;
    if (!first.is_channel_of(first) || !first.is_first_of_four()) fail_without_four_channels();
    for (tdir_t index = 1; index < 4; ++index) {
      if (!pages_.emplace_back(bytes, index).is_channel_of(first)) fail_without_four_channels();
    }
  }

  void read_whole(uint8_t* pixels) {
    const auto read_all = [&](DeepSamples& deep) {
      read_band({0, pages_.front().size().height}, deep, pixels);
    };
    if (const auto bits = pages_.front().declared_bits()) {
      return read_deep_samples(*bits, options_, read_all);
    }
    DeepSamples unused;
    read_all(unused);
  }

  /// It comes before layout() and read().
  void plan_bands() {
    layout_ = pages_.front().plan_bands(options_);
    for (size_t index = 1; index < pages_.size(); ++index) {
      const RowLayout own = pages_[index].plan_bands(options_);
      if (own.band_rows != layout_.band_rows) {
        fail_without_strips("its pages are compressed in different ways",
                            "tiffcp -t -c zip IN OUT.tif");
      }
      layout_.stored.work_bytes += own.stored.work_bytes;
    }
  }

  RowLayout layout() const override { return layout_; }

  void read(int rows, DeepSamples& deep, uint8_t* pixels) override {
    read_band({next_row_, rows}, deep, pixels);
    next_row_ += rows;
  }

 private:
  void read_band(TiffPage::Band band, DeepSamples& deep, uint8_t* pixels) {
    TiffPage& first = pages_.front();
    if (options_.channels == ImageChannels::kThree) return first.read_rgb(band, deep, pixels);
    if (pages_.size() == 1) return first.read_four_samples(band, deep, pixels);
    for (size_t index = 0; index < 4; ++index) {
      const bool swaps = options_.channels == ImageChannels::kFourFromBlue && index < 3;
      pages_[index].read_channel(band, deep, pixels + (swaps ? 2 - index : index));
    }
  }

  DecodeOptions options_;
  std::deque<TiffPage> pages_;
  RowLayout layout_;
  int next_row_ = 0;
};

StoredImage read_file_header(const ImageBytes& bytes, const DecodeOptions& options) {
  return TiffPage(bytes, 0).header(options);
}

StoredImage read_header(std::string_view bytes, const DecodeOptions& options) {
  StoredImage stored = read_file_header(ImageBytes(bytes), options);
  // Four pages may be open at once, each with its codec.
  if (options.channels != ImageChannels::kThree) {
    stored.work_bytes += 2 * (stored.work_bytes - 2 * bytes.size());
  }
  return stored;
}

void decode(std::string_view bytes, const DecodeOptions& options, Image& image) {
  TiffReader(ImageBytes(bytes), options).read_whole(image.data());
}

void decode_four(std::string_view bytes, const DecodeOptions& options, Size /*size*/,
                 uint8_t* pixels) {
  TiffReader(ImageBytes(bytes), options).read_whole(pixels);
}

std::unique_ptr<RowReader> open_rows(const ImageBytes& bytes, const DecodeOptions& options) {
  auto reader = std::make_unique<TiffReader>(bytes, options);
  reader->plan_bands();
  return reader;
}

}  // namespace

Codec tiff_codec() { return {read_header, decode, decode_four, read_file_header, open_rows}; }

}  // namespace boxcar
