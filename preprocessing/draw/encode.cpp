#include "preprocessing/draw/encode.h"

#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <new>
#include <opencv2/imgproc.hpp>

// After <cstdio>, which it needs.
#include <jpeglib.h>

#include "engine/base/arithmetic.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

struct JpegStyle {
  int quality;
  int colour_step;  ///< Pixels each way that share a colour.
};
/// Colour at full resolution, or thin lines and small text would bleed.
constexpr JpegStyle kForDrawings = {.quality = 92, .colour_step = 1};
constexpr JpegStyle kForPreviews = {.quality = 75, .colour_step = 2};

class JpegWriter {
 public:
  explicit JpegWriter(JpegStyle style) : style_(style) {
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
    jpeg_set_quality(&info_, style_.quality, TRUE);
    info_.comp_info[0].h_samp_factor = info_.comp_info[0].v_samp_factor = style_.colour_step;
    jpeg_start_compress(&info_, TRUE);
    while (info_.next_scanline < info_.image_height) {
      JSAMPROW row = image.row(info_.next_scanline);
      jpeg_write_scanlines(&info_, &row, 1);
    }
    jpeg_finish_compress(&info_);
  }

  const JpegStyle style_;
  jpeg_compress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
};

}  // namespace

void write_jpeg(const Image& image, std::FILE* file) {
  JpegWriter(kForDrawings).write(image, file);
}

Image reduced(std::string_view pixels, Size size, int longest_side) {
  // OpenCV's own threads would be outside --threads.
  static std::once_flag once;
  std::call_once(once, [] { cv::setNumThreads(0); });
  const auto factor = static_cast<int>(ceil_div(std::max(size.width, size.height), longest_side));
  Image small(
      {.height = std::max(size.height / factor, 1), .width = std::max(size.width / factor, 1)});
  const cv::Mat from(size.height, size.width, CV_8UC3, const_cast<char*>(pixels.data()));
  cv::Mat to(small.size().height, small.size().width, CV_8UC3, small.data());
  cv::resize(from, to, to.size(), 0, 0, cv::INTER_AREA);
  return small;
}

std::string preview_jpeg(const Image& image) {
  struct Memory {
    ~Memory() {
      if (file != nullptr) std::fclose(file);
      std::free(bytes);
    }
    char* bytes = nullptr;
    size_t size = 0;
    std::FILE* file = open_memstream(&bytes, &size);
  } memory;
  if (memory.file == nullptr) throw std::bad_alloc();
  JpegWriter(kForPreviews).write(image, memory.file);  // It flushes, which sets those two.
  return {memory.bytes, memory.size};
}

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
