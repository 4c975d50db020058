#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <vector>

#include "preprocessing/decode/codecs/codec.h"

namespace boxcar {
namespace {

/// A GIF, read as far as the pixels of its first frame.
class GifReader {
 public:
  explicit GifReader(std::string_view bytes) : rest_(bytes) {
    int error = 0;
    gif_.reset(DGifOpen(this, on_read, &error));
    if (!gif_) fail_with(error);
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    while (record != IMAGE_DESC_RECORD_TYPE) {
      check(DGifGetRecordType(gif_.get(), &record));
      if (record == TERMINATE_RECORD_TYPE) fail_damaged("it has no frame");
      if (record == EXTENSION_RECORD_TYPE) read_extension();
    }
    check(DGifGetImageDesc(gif_.get()));
    stored_size(gif_->Image.Width, gif_->Image.Height);
  }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;

  /// A frame that overhangs the screen enlarges it, as in Pillow.
  Size size() const {
    const GifImageDesc& frame = gif_->Image;
    return stored_size(std::max(gif_->SWidth, frame.Left + frame.Width),
                       std::max(gif_->SHeight, frame.Top + frame.Height));
  }

  void read_pixels(Image& image) {
    const GifImageDesc& frame = gif_->Image;
    const std::array<GifColorType, 256> colors = palette();
    if (Size{frame.Height, frame.Width} != image.size()) {
      for (size_t i = 0; i < pixel_count(image.size()); ++i) {
        std::memcpy(image.data() + 3 * i, &colors[backdrop_], 3);
      }
    }
    std::vector<GifPixelType> line(frame.Width);
    const auto read_rows = [&](int first, int step) {
      for (int y = first; y < frame.Height; y += step) {
        check(DGifGetLine(gif_.get(), line.data(), frame.Width));
        uint8_t* out = image.row(frame.Top + y) + 3 * frame.Left;
        for (size_t x = 0; x < line.size(); ++x) std::memcpy(out + 3 * x, &colors[line[x]], 3);
      }
    };
    if (!frame.Interlace) return read_rows(0, 1);
    read_rows(0, 8);
    for (const int step : {8, 4, 2}) read_rows(step / 2, step);
  }

 private:
  struct Close {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int on_read(GifFileType* gif, GifByteType* to, int count) {
    GifReader& reader = *static_cast<GifReader*>(gif->UserData);
    const auto given = static_cast<int>(reader.rest_.copy(reinterpret_cast<char*>(to), count));
    reader.rest_.remove_prefix(given);
    reader.ran_out_ = reader.ran_out_ || given < count;
    return given;
  }

  [[noreturn]] void fail_with(int error) const {
    if (ran_out_) fail_cut_off();
    const char* message = GifErrorString(error);
    fail_damaged(message != nullptr ? message : "its frame does not decode");
  }

  void check(int result) const {
    if (result == GIF_ERROR) fail_with(gif_->Error);
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;  // Its length, then its bytes.
    check(DGifGetExtension(gif_.get(), &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr && block[0] >= 4 && block[1] % 2 == 1) {
      backdrop_ = block[4];
    }
    while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
  }

  /// Greys if the file has none.
  std::array<GifColorType, 256> palette() const {
    std::array<GifColorType, 256> colors{};
    const ColorMapObject* map = gif_->Image.ColorMap ? gif_->Image.ColorMap : gif_->SColorMap;
    if (map != nullptr) {
      std::copy_n(map->Colors, std::min(map->ColorCount, 256), colors.begin());
    } else {
      for (int i = 0; i < 256; ++i) std::memset(&colors[i], i, 3);
    }
    return colors;
  }

  std::string_view rest_;
  bool ran_out_ = false;
  uint8_t backdrop_ = 0;  ///< The index around the frame: the transparent one, if there is one.
  std::unique_ptr<GifFileType, Close> gif_;
};

StoredImage read_header(std::string_view bytes, const DecodeOptions& /*options*/) {
  return {GifReader(bytes).size()};
}

void decode(std::string_view bytes, const DecodeOptions& /*options*/, Image& image) {
  GifReader(bytes).read_pixels(image);
}

}  // namespace

Codec gif_codec() { return {read_header, decode}; }

}  // namespace boxcar
