#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// jpeglib.h needs <cstdio> first, and jerror.h needs jpeglib.h's configuration.
#include <jpeglib.h>

#include <jerror.h>
// It says where libjpeg keeps its entropy decoder. Not every system installs it.
#if __has_include(<jpegint.h>)
#include <jpegint.h>
#endif

#include "engine/base/text.h"
#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/codecs/jpeg_huffman.h"
#include "preprocessing/decode/codecs/jpeg_source.h"
#include "preprocessing/decode/codecs/row_reader.h"
#include "preprocessing/decode/orientation.h"

namespace boxcar {
namespace {

/// Encoders write about ten. Each is a sweep over the whole image, and can cost a few bytes.
constexpr int kMaxScans = 100;

class JpegReader {
 public:
  explicit JpegReader(const ImageBytes& bytes) : source_(bytes) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = [](j_common_ptr info) { std::longjmp(of(info).escape_, 1); };
    errors_.emit_message = [](j_common_ptr info, int level) {
      if (level < 0 && of(info).warning_loses_pixels()) std::longjmp(of(info).escape_, 1);
    };
    progress_.progress_monitor = [](j_common_ptr info) {
      if (of(info).info_.input_scan_number > kMaxScans) std::longjmp(of(info).escape_, 1);
    };
  }
  ~JpegReader() { jpeg_destroy_decompress(&info_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  StoredImage read_header(const DecodeOptions& options) {
    guarded([&] {
      jpeg_create_decompress(&info_);
      info_.src = &source_;
      jpeg_set_marker_processor(&info_, JPEG_APP0 + 1, read_app1);
      jpeg_read_header(&info_, TRUE);
      many_scans_ = jpeg_has_multiple_scans(&info_) != 0;
    });
    const int components = info_.num_components;
    if (components != 1 && components != 3 && components != 4) {
      fail_unsupported(cat(components, " colour components"));
    }
    // With several scans, every coefficient is kept until the last.
    size_t work = size_t{256} * info_.image_width;
    for (int c = 0; many_scans_ && c < components; ++c) {
      const jpeg_component_info& plane = info_.comp_info[c];
      work += sizeof(JBLOCK) * (plane.width_in_blocks + 4) * (plane.height_in_blocks + 4);
    }
    return {stored_size(info_.image_width, info_.image_height),
            options.apply_exif_orientation ? orientation_in(exif_, xmp_) : 1, work};
  }

  bool has_many_scans() const { return many_scans_; }
  bool is_progressive() const { return info_.progressive_mode != 0; }

  /// With `quickly`, which is for bytes in memory, it will read the coefficients with JpegScan
  /// where it can.
  void start(bool prefer_grey, bool quickly) {
    const bool inks = info_.num_components == 4;
    const bool luma = prefer_grey && !inks;
    info_.out_color_space = inks ? JCS_CMYK : luma ? JCS_GRAYSCALE : JCS_RGB;
    info_.progress = &progress_;
    // The one scan of a Huffman-coded file says for itself when it runs out, so only there is a
    // missing end marker harmless.
    needs_end_marker_ = many_scans_ || info_.arith_code != 0;
    guarded([&] { jpeg_start_decompress(&info_); });
    if (quickly) take_over_scan();
  }

  /// Reads the next rows as RGB. Returns false if JpegScan meets a flaw.
  bool read_rows(int count, uint8_t* pixels) {
    const bool inks = info_.out_color_space == JCS_CMYK;
    std::vector<uint8_t> cmyk(inks ? size_t{4} * info_.image_width : 0);
    const JDIMENSION top = info_.output_scanline;
    const JDIMENSION end = top + count;
    const auto row_at = [&](JDIMENSION y) {
      return pixels + size_t{3} * info_.image_width * (y - top);
    };
    guarded([&] {
      while (!flawed_ && info_.output_scanline < end) {
        const JDIMENSION y = info_.output_scanline;
        // Several rows a call spare the library a copy.
        std::array<JSAMPROW, 4> rows{inks ? cmyk.data() : row_at(y)};
        const JDIMENSION together = inks ? 1 : std::min<JDIMENSION>(4, end - y);
        for (JDIMENSION i = 1; i < together; ++i) rows[i] = row_at(y + i);
        jpeg_read_scanlines(&info_, rows.data(), together);
        if (inks) inks_to_rgb(cmyk, row_at(y));
      }
    });
    if (flawed_) return false;
    for (JDIMENSION y = top; info_.out_color_space == JCS_GRAYSCALE && y < end; ++y) {
      uint8_t* row = row_at(y);
      for (int64_t x = info_.image_width; x-- > 0;) std::fill_n(row + 3 * x, 3, uint8_t{row[x]});
    }
    return true;
  }

 private:
  template <class Info>
  static JpegReader& of(Info* info) {
    return *static_cast<JpegReader*>(info->client_data);
  }

  /// Replaces libjpeg's Huffman decoder, which is most of a JPEG's time, in a file of one
  /// sequential scan. By now libjpeg has checked the tables, and supplied the standard ones to a
  /// video frame that has none.
  void take_over_scan() {
#if __has_include(<jpegint.h>)
    if (many_scans_ || info_.arith_code != 0 || info_.Ss != 0 || info_.Se != 63) return;
    const auto table = [&](const JHUFF_TBL* stored) {
      const std::span<const uint8_t, 16> counts(stored->bits + 1, 16);
      return &tables_.try_emplace(stored, counts, stored->huffval).first->second;
    };
    std::vector<JpegScan::Block> blocks;
    blocks.reserve(info_.blocks_in_MCU);
    for (const int index : std::span(info_.MCU_membership, info_.blocks_in_MCU)) {
      const jpeg_component_info& component = *info_.cur_comp_info[index];
      blocks.push_back({table(info_.dc_huff_tbl_ptrs[component.dc_tbl_no]),
                        table(info_.ac_huff_tbl_ptrs[component.ac_tbl_no]), index});
    }
    const std::string_view data(reinterpret_cast<const char*>(info_.src->next_input_byte),
                                info_.src->bytes_in_buffer);
    scan_.emplace(data, std::move(blocks), info_.restart_interval);
    // False has libjpeg return, as if it had to wait for data.
    info_.entropy->decode_mcu = [](j_decompress_ptr info, JBLOCKROW* unit) -> boolean {
      JpegReader& reader = of(info);
      reader.flawed_ = !reader.scan_->read_unit(unit);
      return reader.flawed_ ? FALSE : TRUE;
    };
#endif
  }

  /// Keeps EXIF and XMP. jpeg_save_markers() would keep every such segment, in time
  /// that grows with the square of their number.
  static boolean read_app1(j_decompress_ptr info) {
    JpegSource& source = of(info).source_;
    source.gather(2);
    const JOCTET* start = source.next_input_byte;
    const size_t length = source.bytes_in_buffer < 2 ? 2 : std::max(start[0] * 256 + start[1], 2);
    source.gather(length);
    start = source.next_input_byte;
    if (length > source.bytes_in_buffer) ERREXIT(info, JERR_INPUT_EOF);
    const std::string_view body(reinterpret_cast<const char*>(start) + 2, length - 2);
    if (of(info).exif_.empty() && body.starts_with("Exif")) of(info).exif_ = body;
    if (body.starts_with("http://ns.adobe.com/xap/1.0/")) of(info).xmp_ = body;
    source.next_input_byte += length;
    source.bytes_in_buffer -= length;
    return TRUE;
  }

  /// Adobe's files, which are all that there are, hold their inks inverted.
  static void inks_to_rgb(const std::vector<uint8_t>& cmyk, uint8_t* out) {
    for (size_t i = 0; i < cmyk.size(); i += 4) {
      for (size_t c = 0; c < 3; ++c) *out++ = ink_to_light(255 - cmyk[i + c], 255 - cmyk[i + 3]);
    }
  }

  /// After these warnings libjpeg makes pixels up. The rest, such as stray bytes between segments
  /// or an odd version number, are common in good photos.
  bool warning_loses_pixels() {
    switch (errors_.msg_code) {
      case JWRN_JPEG_EOF:
        ran_out_ = true;
        return needs_end_marker_;
      case JWRN_HIT_MARKER:
      case JWRN_HUFF_BAD_CODE:
      case JWRN_ARITH_BAD_CODE:
      case JWRN_MUST_RESYNC:
        return true;
      default:
        return false;
    }
  }

  /// libjpeg reports by a long jump, so `calls` may hold nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(escape_) == 0) return calls();
    if (info_.input_scan_number > kMaxScans) {
      fail_unsupported(cat("more than ", kMaxScans, " scans"));
    }
    const int code = errors_.msg_code;
    if (ran_out_ || code == JERR_INPUT_EOF) fail_cut_off();
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    if (code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED)
      fail_unsupported(message.data());
    fail_damaged(message.data());
  }

  JpegSource source_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  std::string exif_;
  std::string xmp_;
  std::map<const JHUFF_TBL*, JpegHuffmanTable> tables_;
  std::optional<JpegScan> scan_;
  bool flawed_ = false;
  bool many_scans_ = false;
  bool needs_end_marker_ = true;
  bool ran_out_ = false;
};

/// libjpeg decodes alone here, since rows that were given out before a flaw cannot be read again.
class JpegRows final : public RowReader {
 public:
  JpegRows(const ImageBytes& bytes, const DecodeOptions& options)
      : reader_(bytes), stored_(reader_.read_header(options)), prefer_grey_(options.prefer_grey) {
    if (reader_.has_many_scans()) {
      fail_without_strips(reader_.is_progressive() ? "it is progressive" : "it has several scans",
                          "jpegtran -copy all -outfile OUT.jpg IN");
    }
  }

  RowLayout layout() const override { return {stored_}; }

  void read(int rows, DeepSamples& /*deep*/, uint8_t* pixels) override {
    if (!started_) reader_.start(prefer_grey_, false);
    started_ = true;
    reader_.read_rows(rows, pixels);
  }

 private:
  JpegReader reader_;
  StoredImage stored_;
  bool prefer_grey_;
  bool started_ = false;
};

StoredImage read_file_header(const ImageBytes& bytes, const DecodeOptions& options) {
  return JpegReader(bytes).read_header(options);
}

StoredImage read_header(std::string_view bytes, const DecodeOptions& options) {
  return read_file_header(ImageBytes(bytes), options);
}

void decode(std::string_view bytes, const DecodeOptions& options, Image& image) {
  // libjpeg alone judges a flawed file, since many flaws are harmless.
  for (const bool quickly : {true, false}) {
    JpegReader reader{ImageBytes(bytes)};
    reader.read_header(options);
    reader.start(options.prefer_grey, quickly);
    if (reader.read_rows(image.size().height, image.data())) return;
  }
}

std::unique_ptr<RowReader> open_rows(const ImageBytes& bytes, const DecodeOptions& options) {
  return std::make_unique<JpegRows>(bytes, options);
}

}  // namespace

Codec jpeg_codec() { return {read_header, decode, nullptr, read_file_header, open_rows}; }

}  // namespace boxcar
