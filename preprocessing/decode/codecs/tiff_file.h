#pragma once

#include <tiffio.h>

#include <array>
#include <cstdarg>
#include <cstdint>

#include "preprocessing/decode/codecs/image_bytes.h"

namespace boxcar {

/// libtiff on an image's bytes, open at one page. It prints nothing. For one thread.
class TiffFile {
 public:
  TiffFile(ImageBytes bytes, tdir_t page);
  ~TiffFile();
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_; }
  const ImageBytes& bytes() const { return bytes_; }
  /// Mostly the values of tags, which libtiff keeps.
  size_t bytes_read_to_open() const { return bytes_read_to_open_; }

  /// `T` must be the type that libtiff has for the tag.
  template <class T>
  T field(uint32_t tag, T otherwise = 0) const {
    TIFFGetFieldDefaulted(tiff_, tag, &otherwise);
    return otherwise;
  }

  /// Fails unless a call `worked` and libtiff has reported no lost pixels since it opened the file.
  void check(bool worked) const;

 private:
  static int on_error(TIFF* tiff, void* self, const char* module, const char* format,
                      va_list arguments);
  static int on_warning(TIFF* tiff, void* self, const char* module, const char* format,
                        va_list arguments);
  static tmsize_t on_read(thandle_t self, void* to, tmsize_t count);
  static toff_t on_seek(thandle_t self, toff_t offset, int whence);
  static int on_map(thandle_t self, void** start, toff_t* size);

  ImageBytes bytes_;
  bool opening_ = true;
  size_t bytes_read_to_open_ = 0;
  uint64_t position_ = 0;
  std::array<char, 200> complaint_{};
  TIFF* tiff_ = nullptr;
};

}  // namespace boxcar
