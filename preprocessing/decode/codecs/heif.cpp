#include <libheif/heif.h>

#include <cstring>
#include <memory>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "preprocessing/decode/codecs/codec.h"

namespace boxcar {
namespace {

template <class T, auto kRelease>
struct Release {
  void operator()(T* object) const { kRelease(object); }
};

template <class T, auto kRelease>
using Owned = std::unique_ptr<T, Release<T, kRelease>>;

void check(const heif_error& error) {
  if (error.code == heif_error_Ok) return;
  if (error.subcode == heif_suberror_End_of_data) fail_cut_off();
  if (error.code == heif_error_Unsupported_feature) fail_unsupported(error.message);
  fail_damaged(error.message);
}

/// Loads the decoders' plugins once, before two threads can race to, and frees them at exit.
struct Library {
  Library() { heif_init(nullptr); }
  ~Library() { heif_deinit(); }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
};

/// A file's primary image. Its turns are properties in the container, which libheif applies; an
/// EXIF orientation beside them only repeats them.
class HeifReader {
 public:
  HeifReader(std::string_view bytes, const DecodeOptions& options) {
    static const Library library;
    context_.reset(heif_context_alloc());
    check(heif_context_read_from_memory_without_copy(context_.get(), bytes.data(), bytes.size(),
                                                     nullptr));
    heif_image_handle* handle = nullptr;
    check(heif_context_get_primary_image_handle(context_.get(), &handle));
    handle_.reset(handle);
    // Pillow turns a HEIC as it opens it, but hands an AVIF's turn over as an EXIF orientation.
    as_stored_ = !options.apply_exif_orientation && bytes.substr(8, 3) == "avi";
  }

  /// Before any crop or turn.
  Size coded_size() const {
    return stored_size(heif_image_handle_get_ispe_width(handle_.get()),
                       heif_image_handle_get_ispe_height(handle_.get()));
  }

  Size size() const {
    if (as_stored_) return coded_size();
    return stored_size(heif_image_handle_get_width(handle_.get()),
                       heif_image_handle_get_height(handle_.get()));
  }

  bool is_deep() const { return heif_image_handle_get_luma_bits_per_pixel(handle_.get()) != 8; }

  void read_pixels(Image& image) const {
    const Owned<heif_decoding_options, heif_decoding_options_free> options(
        heif_decoding_options_alloc());
    options->ignore_transformations = as_stored_ ? 1 : 0;
    options->convert_hdr_to_8bit = 1;
    const int threads = ThreadScope::threads();  // For the tiles that phones write.
    heif_context_set_max_decoding_threads(context_.get(), threads > 1 ? threads : 0);
    heif_image* made = nullptr;
    const heif_error error = heif_decode_image(handle_.get(), &made, heif_colorspace_RGB,
                                               heif_chroma_interleaved_RGB, options.get());
    const Owned<heif_image, heif_image_release> decoded(made);
    check(error);

    int stride = 0;
    const uint8_t* pixels = heif_image_get_plane_readonly(made, heif_channel_interleaved, &stride);
    const Size size{heif_image_get_height(made, heif_channel_interleaved),
                    heif_image_get_width(made, heif_channel_interleaved)};
    if (pixels == nullptr || size != image.size() || stride < 3 * size.width) {
      fail_damaged("its pixels are not of the size that it states");
    }
    for (int64_t y = 0; y < size.height; ++y) {
      std::memcpy(image.row(y), pixels + y * stride, image.row_bytes());
    }
  }

 private:
  Owned<heif_context, heif_context_free> context_;
  Owned<heif_image_handle, heif_image_handle_release> handle_;
  bool as_stored_ = false;
};

StoredImage read_header(std::string_view bytes, const DecodeOptions& options) {
  const HeifReader reader(bytes, options);
  // The video decoder's planes, then a copy for each of libheif's conversions and turns. Planes
  // are padded to whole blocks.
  const Size coded = reader.coded_size();
  const size_t pixels = pixel_count({coded.height + 128, coded.width + 128});
  return {reader.size(), 1,
          pixels * (reader.is_deep() ? 32 : 16) + 3 * bytes.size() + (size_t{8} << 20U)};
}

void decode(std::string_view bytes, const DecodeOptions& options, Image& image) {
  HeifReader(bytes, options).read_pixels(image);
}

}  // namespace

Codec heif_codec() { return {read_header, decode}; }

}  // namespace boxcar
