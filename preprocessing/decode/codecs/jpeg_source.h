#pragma once

#include <cstdint>
#include <cstdio>
#include <vector>

// jpeglib.h needs <cstdio> first.
#include <jpeglib.h>

#include "preprocessing/decode/codecs/image_bytes.h"

namespace boxcar {

/// Gives libjpeg its input: all at once from memory, or a piece at a time from a file.
class JpegSource : public jpeg_source_mgr {
 public:
  explicit JpegSource(ImageBytes bytes);
  JpegSource(const JpegSource&) = delete;
  JpegSource& operator=(const JpegSource&) = delete;

  /// Has the next `count` bytes lie together in the buffer, unless the file ends first. There is
  /// room for any one segment.
  void gather(size_t count);

 private:
  static boolean on_empty(j_decompress_ptr info);
  static void on_skip(j_decompress_ptr info, long count);

  ImageBytes bytes_;
  std::vector<JOCTET> buffer_;
  uint64_t end_ = 0;  ///< The place in the file of the byte after those in hand.
};

}  // namespace boxcar
