#include "preprocessing/decode/codecs/tiff_blocks.h"

#include <algorithm>
#include <array>

#include "engine/base/arithmetic.h"
#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/codecs/row_reader.h"

namespace boxcar {
namespace {

/// A strip of more rows is read a row at a time.
constexpr int kTallStrip = 64;

/// These give a row without decoding the whole strip.
constexpr std::array kRowCompressions = {
    COMPRESSION_LZW,       COMPRESSION_DEFLATE,  COMPRESSION_ADOBE_DEFLATE,
    COMPRESSION_PACKBITS,  COMPRESSION_CCITTRLE, COMPRESSION_CCITTFAX3,
    COMPRESSION_CCITTFAX4, COMPRESSION_JPEG,     COMPRESSION_ZSTD};
/// Zstandard's largest window. It is also more than libtiff lets a progressive JPEG strip take.
constexpr size_t kMostHistoryBytes = size_t{128} << 20U;

/// An offset and a length, in arrays that double as they grow.
constexpr size_t kTableBytesPerBlock = 32;

}  // namespace

TiffBlocks::TiffBlocks(const TiffFile& file, Size image)
    : file_(file),
      tiled_(TIFFIsTiled(file.get()) != 0),
      planar_(file.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE),
      compression_(file.field<uint16_t>(TIFFTAG_COMPRESSION)),
      samples_(file.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
      bits_(file.field<uint16_t>(TIFFTAG_BITSPERSAMPLE)),
      block_(tiled_ ? stored_size(file.field<uint32_t>(TIFFTAG_TILEWIDTH),
                                  file.field<uint32_t>(TIFFTAG_TILELENGTH))
                    : stored_size(image.width,
                                  std::min<uint32_t>(image.height,
                                                     file.field<uint32_t>(TIFFTAG_ROWSPERSTRIP)))) {
  // Limits on the image's pixels must bound the work, and tiles are decoded whole.
  const size_t covered =
      round_up(image.width, block_.width) * round_up(image.height, block_.height);
  if (covered > 4 * pixel_count(image) + (size_t{1} << 24U)) {
    fail_unsupported("tiles that lie mostly outside the image");
  }
}

int64_t TiffBlocks::row_bytes() const {
  return ceil_div(int64_t{planar_ ? 1 : samples_} * block_.width * bits_, 8);
}

size_t TiffBlocks::decoding_bytes() const {
  const size_t block = pixel_count(block_) * ceil_div(samples_ * bits_, 8);
  const bool has_history = compression_ == COMPRESSION_JPEG || compression_ == COMPRESSION_ZSTD;
  return 3 * block + (has_history ? std::min(2 * block * strip_rows_, kMostHistoryBytes) : 0);
}

void TiffBlocks::split_tall_strips() {
  if (tiled_ || block_.height <= kTallStrip) return;
  // libtiff keeps its place in one strip only, so it cannot go from plane to plane.
  const bool by_rows = (!planar_ || samples_ == 1) &&
                       std::ranges::find(kRowCompressions, compression_) != kRowCompressions.end();
  if (compression_ != COMPRESSION_NONE && !by_rows) return;
  strip_rows_ = block_.height;
  block_.height = 1;
}

size_t TiffBlocks::stored_bytes() const {
  TIFF* tiff = file_.get();
  const uint32_t count = tiled_ ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  const size_t tables = 2 * file_.bytes_read_to_open() + kTableBytesPerBlock * count;
  if (tables > RowLayout::kMostBytes / 4) {
    fail_without_strips(cat("it is in ", count, " pieces, which are too many to list"));
  }
  uint64_t largest = 0;
  for (uint32_t i = 0; i < count; ++i) {
    int failed = 0;
    TIFFGetStrileOffsetWithErr(tiff, i, &failed);
    if (failed != 0) file_.check(false);
    largest = std::max(largest, TIFFGetStrileByteCountWithErr(tiff, i, &failed));
    if (failed != 0) file_.check(false);
  }
  if (split() && compression_ == COMPRESSION_NONE) return tables;
  return tables + std::min(largest, file_.bytes().size());
}

void TiffBlocks::read(int left, int top, int plane, int rows, uint8_t* to) {
  TIFF* tiff = file_.get();
  if (split()) {
    if (compression_ == COMPRESSION_NONE) return read_plain_row(top, plane, to);
    return file_.check(TIFFScanlineSize(tiff) == row_bytes() &&
                       TIFFReadScanline(tiff, to, top, plane) > 0);
  }
  const int64_t wanted = rows * row_bytes();
  const uint32_t block =
      tiled_ ? TIFFComputeTile(tiff, left, top, 0, plane) : TIFFComputeStrip(tiff, top, plane);
  // From a file, libtiff takes uncompressed bytes whatever length the table gives them.
  if (compression_ == COMPRESSION_NONE && !file_.bytes().in_memory()) plain_start(block, wanted);
  const tmsize_t read = tiled_ ? TIFFReadEncodedTile(tiff, block, to, block_.height * row_bytes())
                               : TIFFReadEncodedStrip(tiff, block, to, wanted);
  file_.check(read >= wanted);
}

// libtiff 4.5 rounds its own buffer up, and then refuses an uncompressed tile for not filling it.
void TiffBlocks::prepare_for_rgba() {
  if (!tiled_ || compression_ != COMPRESSION_NONE || file_.bytes().in_memory()) return;
  if (!plain_.empty()) return;
  const tmsize_t length = TIFFTileSize(file_.get());
  file_.check(length > 0);
  plain_.resize(length);
  file_.check(TIFFReadBufferSetup(file_.get(), plain_.data(), length) != 0);
}

uint64_t TiffBlocks::plain_start(uint32_t block, uint64_t wanted) const {
  const uint64_t start = TIFFGetStrileOffset(file_.get(), block);
  const uint64_t length = TIFFGetStrileByteCount(file_.get(), block);
  const uint64_t end = file_.bytes().size();
  if (start > end || length > end - start) fail_cut_off();
  if (length < wanted) fail_damaged(cat("strip or tile ", block, " has only ", length, " bytes"));
  return start;
}

// TIFFReadScanline() would first load the whole strip.
void TiffBlocks::read_plain_row(int y, int plane, uint8_t* to) {
  TIFF* tiff = file_.get();
  const uint32_t strip = TIFFComputeStrip(tiff, y, plane);
  const int64_t length = row_bytes();
  const uint64_t skipped = y % strip_rows_ * length;
  const uint64_t start = plain_start(strip, skipped + length) + skipped;
  plain_.resize(length);
  if (file_.bytes().copy(start, length, plain_.data()) < plain_.size()) fail_cut_off();
  // This puts bits and bytes in the machine's order.
  file_.check(TIFFReadFromUserBuffer(tiff, strip, plain_.data(), length, to, length) != 0);
}

}  // namespace boxcar
