#include "preprocessing/decode/codecs/jpeg_source.h"

#include <jerror.h>

#include <algorithm>
#include <array>
#include <utility>

#include "preprocessing/decode/codecs/codec.h"

namespace boxcar {
namespace {

constexpr size_t kBufferBytes = size_t{128} << 10U;

}  // namespace

JpegSource::JpegSource(ImageBytes bytes)
    : jpeg_source_mgr{},
      bytes_(std::move(bytes)),
      buffer_(bytes_.in_memory() ? 0 : kBufferBytes),
      end_(bytes_.memory().size()) {
  next_input_byte = unsigned_data(bytes_.memory());
  bytes_in_buffer = bytes_.memory().size();
  init_source = term_source = [](j_decompress_ptr) {};
  fill_input_buffer = on_empty;
  skip_input_data = on_skip;
  resync_to_restart = jpeg_resync_to_restart;
}

void JpegSource::gather(size_t count) {
  if (bytes_in_buffer >= count || end_ >= bytes_.size()) return;
  const uint64_t start = end_ - bytes_in_buffer;
  next_input_byte = buffer_.data();
  bytes_in_buffer = bytes_.copy(start, buffer_.size(), buffer_.data());
  // A read that fails ends the file.
  end_ = bytes_in_buffer < count ? bytes_.size() : start + bytes_in_buffer;
}

// At the end it does as libjpeg's own sources do: it warns, and makes up an end marker.
boolean JpegSource::on_empty(j_decompress_ptr info) {
  static constexpr std::array<JOCTET, 2> kEndMarker = {0xFF, JPEG_EOI};
  JpegSource& source = *static_cast<JpegSource*>(info->src);
  source.bytes_in_buffer = 0;  // libjpeg may have counted in a copy.
  source.gather(1);
  if (source.bytes_in_buffer > 0) return TRUE;
  WARNMS(info, JWRN_JPEG_EOF);
  source.next_input_byte = kEndMarker.data();
  source.bytes_in_buffer = kEndMarker.size();
  return TRUE;
}

void JpegSource::on_skip(j_decompress_ptr info, long count) {
  JpegSource& source = *static_cast<JpegSource*>(info->src);
  if (count <= 0) return;
  const size_t in_hand = std::min<size_t>(count, source.bytes_in_buffer);
  source.next_input_byte += in_hand;
  source.bytes_in_buffer -= in_hand;
  source.end_ += count - in_hand;
}

}  // namespace boxcar
