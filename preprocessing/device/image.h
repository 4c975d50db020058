#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/input/input_spec.h"
#include "engine/tensor/buffer.h"
#include "preprocessing/device/pixel_memory.h"

namespace boxcar {

/// RGB pixels, a byte a channel, in rows with no gap between them. Copies share their pixels.
class Image {
 public:
  /// Bytes after the last pixel that a vector load may touch.
  static constexpr size_t kSlack = 16;

  Image() = default;
  /// Uninitialised.
  explicit Image(Size size) : size_(size), pixels_(allocate_pixels(bytes_for(size) + kSlack)) {}

  static size_t bytes_for(Size size) { return size_t{3} * size.height * size.width; }

  Size size() const { return size_; }
  size_t row_bytes() const { return size_t{3} * size_.width; }
  uint8_t* data() const { return reinterpret_cast<uint8_t*>(pixels_.data()); }
  uint8_t* row(int64_t y) const { return data() + y * row_bytes(); }

  /// As a grey image. Only an image that was decoded with four channels has one.
  Image fourth_channel() const {
    Image grey;
    grey.size_ = size_;
    grey.pixels_ = fourth_;
    return grey;
  }
  void set_fourth_channel(const Image& grey) { fourth_ = grey.pixels_; }

 private:
  Size size_;
  Buffer pixels_;
  Buffer fourth_;
};

}  // namespace boxcar
