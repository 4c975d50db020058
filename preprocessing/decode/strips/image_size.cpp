#include <algorithm>
#include <cstdlib>
#include <memory>

#include "preprocessing/decode/codecs/formats.h"
#include "preprocessing/decode/codecs/image_bytes.h"
#include "preprocessing/decode/codecs/row_reader.h"
#include "preprocessing/decode/orientation.h"
#include "preprocessing/decode/strips/strip_image.h"

namespace boxcar {
namespace {

constexpr uint64_t kEndBytes = uint64_t{16} << 20U;

/// For a codec that takes only a whole file in memory. Headers lie at a file's ends, so the middle
/// of a long one is left as pages of zeros, which take no memory.
StoredImage header_from_ends(const Codec& codec, const ImageBytes& bytes,
                             const DecodeOptions& options) {
  const uint64_t size = bytes.size();
  const auto refuse = [] { fail_without_strips("only JPEG, TIFF and PNG can"); };
  const std::unique_ptr<char, void (*)(void*)> file(static_cast<char*>(std::calloc(size, 1)),
                                                    std::free);
  if (file == nullptr) refuse();
  const uint64_t head = std::min(size, kEndBytes);
  const uint64_t tail = std::min(size - head, kEndBytes);
  if (bytes.copy(0, head, file.get()) < head ||
      bytes.copy(size - tail, tail, file.get() + size - tail) < tail) {
    fail_cut_off();
  }
  try {
    return codec.read_header({file.get(), size}, options);
  } catch (const Error& error) {
    // The damage may be only what was left unread.
    if (head + tail < size && error.code() == Code::kInvalidArgument) refuse();
    throw;
  }
}

}  // namespace

Size read_image_size(const std::filesystem::path& file, const DecodeOptions& options) {
  const ImageBytes bytes = ImageBytes::open(file);
  const ImageFormat format = recognize_format(bytes);
  const Codec codec = codec_for(format);
  const StoredImage stored = explained(format, [&] {
    return codec.read_file_header != nullptr ? codec.read_file_header(bytes, options)
                                             : header_from_ends(codec, bytes, options);
  });
  return upright_size(stored.size, stored.orientation);
}

}  // namespace boxcar
