#include "preprocessing/decode/codecs/image_bytes.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "engine/base/error.h"

namespace boxcar {

ImageBytes ImageBytes::open(const std::filesystem::path& file) {
  const auto check = [&](std::error_code error) {
    if (!error) return;
    fail(error == std::errc::no_such_file_or_directory ? Code::kNotFound
         : error == std::errc::permission_denied       ? Code::kPermissionDenied
                                                       : Code::kInvalidArgument,
         "cannot read ", quote(file.string()), ": ", error.message());
  };
  std::error_code error;
  const bool regular = std::filesystem::is_regular_file(file, error);
  check(error);
  require(regular, quote(file.string()), " is not a regular file; save the image to one");

  ImageBytes bytes{std::string_view()};
  bytes.size_ = std::filesystem::file_size(file, error);
  check(error);
  std::FILE* const opened = std::fopen(file.c_str(), "rbe");
  if (opened == nullptr) check({errno, std::generic_category()});
  bytes.file_.reset(opened, [](std::FILE* own) { std::fclose(own); });
  return bytes;
}

size_t ImageBytes::copy(uint64_t offset, size_t count, void* to) const {
  if (offset >= size_) return 0;
  count = std::min<uint64_t>(count, size_ - offset);
  if (in_memory()) return memory_.copy(static_cast<char*>(to), count, offset);
  size_t done = 0;
  while (done < count) {
    const ssize_t got = pread(fileno(file_.get()), static_cast<char*>(to) + done, count - done,
                              static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) break;
    done += got;
  }
  return done;
}

std::string ImageBytes::piece(uint64_t offset, size_t count) const {
  std::string bytes(std::min<uint64_t>(count, size_), '\0');
  bytes.resize(copy(offset, bytes.size(), bytes.data()));
  return bytes;
}

}  // namespace boxcar
