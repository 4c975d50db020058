#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>
#include <memory>

#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/orientation.h"

namespace boxcar {
namespace {

/// The container, and its first frame, which in an animation may cover only part of the canvas.
class WebpFile {
 public:
  explicit WebpFile(std::string_view bytes) {
    if (size_t{8} + little_endian(bytes, 4, 4) > bytes.size()) fail_cut_off();
    const WebPData data{unsigned_data(bytes), bytes.size()};
    demuxer_.reset(WebPDemux(&data));
    if (!demuxer_ || WebPDemuxGetFrame(demuxer_.get(), 1, &frame_) == 0) {
      fail_damaged("its chunks make no image");
    }
  }

  const WebPIterator& frame() const { return frame_; }

  Size size() const {
    return stored_size(WebPDemuxGetI(demuxer_.get(), WEBP_FF_CANVAS_WIDTH),
                       WebPDemuxGetI(demuxer_.get(), WEBP_FF_CANVAS_HEIGHT));
  }

  int orientation() const { return orientation_in(chunk("EXIF"), chunk("XMP ")); }

 private:
  std::string_view chunk(const char* name) const {
    WebPChunkIterator found{};
    if (WebPDemuxGetChunk(demuxer_.get(), name, 1, &found) == 0) return {};
    return {reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size};
  }

  std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> demuxer_{nullptr, WebPDemuxDelete};
  WebPIterator frame_{};
};

StoredImage read_header(std::string_view bytes, const DecodeOptions& options) {
  const WebpFile file(bytes);
  const Size size = file.size();
  // Lossless pixels, and a lossy image's alpha, pass through a whole ARGB image of the library's.
  return {size, options.apply_exif_orientation ? file.orientation() : 1,
          6 * pixel_count(size) + size_t{256} * size.width + 4 * bytes.size()};
}

void decode(std::string_view bytes, const DecodeOptions& /*options*/, Image& image) {
  const WebpFile file(bytes);
  const WebPIterator& frame = file.frame();
  const size_t total = Image::bytes_for(image.size());
  if (Size{frame.height, frame.width} != image.size()) std::memset(image.data(), 0, total);
  // The demuxer has checked that the frame lies within the canvas.
  const size_t start = frame.y_offset * image.row_bytes() + size_t{3} * frame.x_offset;
  if (WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, image.data() + start,
                        total - start, static_cast<int>(image.row_bytes())) == nullptr) {
    fail_damaged("its pixels do not decode");
  }
}

}  // namespace

Codec webp_codec() { return {read_header, decode}; }

}  // namespace boxcar
