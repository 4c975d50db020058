#include <libheif/heif.h>

#include <array>
#include <cstring>
#include <memory>
#include <string>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/codecs/heif_boxes.h"

namespace boxcar {
namespace {

/// Photos from iOS 18 on have it.
constexpr const char* kGainMapBrand = "tmap";
/// libheif 1.18, with a byte for each part of the version.
constexpr uint32_t kFirstWithGainMaps = 0x01120000;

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

/// libaom's name if libheif has it, else null for libheif's choice. That is dav1d, which prints
/// its complaints and starts threads of its own.
const char* av1_decoder() {
  std::array<const heif_decoder_descriptor*, 8> decoders{};
  const int count =
      heif_get_decoder_descriptors(heif_compression_AV1, decoders.data(), decoders.size());
  for (int i = 0; i < count; ++i) {
    const char* name = heif_decoder_descriptor_get_id_name(decoders[i]);
    if (name != nullptr && std::string_view(name) == "aom") return name;
  }
  return nullptr;
}

/// A file's primary image. Its turns are properties in the container, which libheif applies; an
/// EXIF orientation beside them only repeats them.
class HeifReader {
 public:
  // Pillow turns a HEIC as it opens it, but hands an AVIF's turn over as an EXIF orientation.
  HeifReader(std::string_view bytes, ImageFormat format, const DecodeOptions& options)
      : av1_(format == ImageFormat::kAvif), as_stored_(av1_ && !options.apply_exif_orientation) {
    static const Library library;
    heif_error error = open(bytes);
    if (error.code != heif_error_Ok && error.subcode != heif_suberror_End_of_data) {
      simplified_ = without_side_references(bytes);
      error = open(simplified_);
    }
    if (error.code != heif_error_Ok && error.subcode != heif_suberror_End_of_data &&
        has_heif_brand(bytes, {kGainMapBrand}) && heif_get_version_number() < kFirstWithGainMaps) {
      throw ErrorWithCure(Code::kUnsupported,
                          cat("has an HDR gain map, and libheif ", heif_get_version(),
                              " is too old to open it: ", quote(error.message),
                              "; install libheif 1.18 or later, or convert it to a JPEG"));
    }
    check(error);
    heif_image_handle* handle = nullptr;
    check(heif_context_get_primary_image_handle(context_.get(), &handle));
    handle_.reset(handle);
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
    if (av1_) options->decoder_id = av1_decoder();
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
  heif_error open(std::string_view bytes) {
    context_.reset(heif_context_alloc());
    return heif_context_read_from_memory_without_copy(context_.get(), bytes.data(), bytes.size(),
                                                      nullptr);
  }

  std::string simplified_;  ///< What the context reads, if it could not read the file as it is.
  Owned<heif_context, heif_context_free> context_;
  Owned<heif_image_handle, heif_image_handle_release> handle_;
  bool av1_;
  bool as_stored_;
};

template <ImageFormat kFormat>
StoredImage read_header(std::string_view bytes, const DecodeOptions& options) {
  const HeifReader reader(bytes, kFormat, options);
  // The video decoder's planes, then a copy for each of libheif's conversions and turns. Planes
  // are padded to whole blocks.
  const Size coded = reader.coded_size();
  const size_t pixels = pixel_count({coded.height + 128, coded.width + 128});
  return {reader.size(), 1,
          pixels * (reader.is_deep() ? 32 : 16) + 4 * bytes.size() + (size_t{8} << 20U)};
}

template <ImageFormat kFormat>
void decode(std::string_view bytes, const DecodeOptions& options, Image& image) {
  HeifReader(bytes, kFormat, options).read_pixels(image);
}

}  // namespace

Codec avif_codec() { return {read_header<ImageFormat::kAvif>, decode<ImageFormat::kAvif>}; }
Codec heic_codec() { return {read_header<ImageFormat::kHeic>, decode<ImageFormat::kHeic>}; }

}  // namespace boxcar
