#include "preprocessing/draw/encode.h"

#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>

// After <cstdio>, which it needs.
#include <jpeglib.h>

#include "engine/base/error.h"

namespace boxcar {
namespace {

constexpr int kJpegQuality = 92;

class JpegWriter {
 public:
  JpegWriter() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = [](j_common_ptr info) {
      std::longjmp(static_cast<JpegWriter*>(info->client_data)->escape_, 1);
    };
    errors_.emit_message = [](j_common_ptr, int) {};
  }
  ~JpegWriter() { jpeg_destroy_compress(&info_); }
  JpegWriter(const JpegWriter&) = delete;
  JpegWriter& operator=(const JpegWriter&) = delete;

  void write(const Image& image, std::FILE* file) {
    if (setjmp(escape_) != 0) {
      std::array<char, JMSG_LENGTH_MAX> message{};
      errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
      fail(Code::kUnsupported, "cannot write a JPEG: ", message.data());
    }
    write_or_jump(image, file);
  }

 private:
  void write_or_jump(const Image& image, std::FILE* file) {
    jpeg_create_compress(&info_);
    jpeg_stdio_dest(&info_, file);
    info_.image_width = image.size().width;
    info_.image_height = image.size().height;
    info_.input_components = 3;
    info_.in_color_space = JCS_RGB;
    jpeg_set_defaults(&info_);
    jpeg_set_quality(&info_, kJpegQuality, TRUE);
    // Colour at full resolution, or thin lines and small text would bleed.
    info_.comp_info[0].h_samp_factor = info_.comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(&info_, TRUE);
    while (info_.next_scanline < info_.image_height) {
      JSAMPROW row = image.row(info_.next_scanline);
      jpeg_write_scanlines(&info_, &row, 1);
    }
    jpeg_finish_compress(&info_);
  }

  jpeg_compress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
};

}  // namespace

void write_jpeg(const Image& image, std::FILE* file) { JpegWriter().write(image, file); }

void write_png(const Image& image, std::FILE* file) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = image.size().width;
  png.height = image.size().height;
  png.format = PNG_FORMAT_RGB;
  if (png_image_write_to_stdio(&png, file, 0, image.data(), 0, nullptr) == 0) {
    fail(Code::kUnsupported, "cannot write a PNG: ", png.message);
  }
}

}  // namespace boxcar
