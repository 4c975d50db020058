#include "preprocessing/decode/codecs/tiff_file.h"

#include <cstdio>
#include <utility>

#include "preprocessing/decode/codecs/codec.h"

namespace boxcar {
namespace {

/// libtiff loads every tag, and does without one that it cannot. Photoshop's layers are such a tag,
/// and may be most of a large file.
constexpr size_t kMostTagBytes = size_t{32} << 20U;

}  // namespace

TiffFile::TiffFile(ImageBytes bytes, tdir_t page) : bytes_(std::move(bytes)) {
  TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, this);
  // "O" leaves the table of strips unread until it is needed.
  tiff_ = TIFFClientOpenExt(
      "TIFF", "rO", this, on_read, [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; }, on_seek,
      [](thandle_t) { return 0; },
      [](thandle_t self) -> toff_t { return static_cast<TiffFile*>(self)->bytes_.size(); }, on_map,
      [](thandle_t, void*, toff_t) {}, options);
  TIFFOpenOptionsFree(options);
  if (tiff_ != nullptr && page > 0 && TIFFSetDirectory(tiff_, page) == 0)
    TIFFClose(std::exchange(tiff_, nullptr));
  if (tiff_ == nullptr) check(false);
  complaint_[0] = 0;  // About tags that libtiff could do without.
  opening_ = false;
}

TiffFile::~TiffFile() { TIFFClose(tiff_); }

void TiffFile::check(bool worked) const {
  if (complaint_[0] != 0) fail_damaged(complaint_.data());
  if (!worked) fail_damaged("its pixels do not decode");
}

int TiffFile::on_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                       va_list arguments) {
  auto& complaint = static_cast<TiffFile*>(self)->complaint_;
  if (complaint[0] == 0) std::vsnprintf(complaint.data(), complaint.size(), format, arguments);
  return 1;  // Handled: the process-wide handler, which prints, is not called.
}

// The JPEG and fax codecs only warn when their data ends early, and make the rest up.
int TiffFile::on_warning(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                         va_list arguments) {
  auto& complaint = static_cast<TiffFile*>(self)->complaint_;
  decltype(complaint_) warning{};
  std::vsnprintf(warning.data(), warning.size(), format, arguments);
  const std::string_view text = warning.data();
  for (const char* sign : {"remature end", "Premature EOF", "Improper JPEG strip"}) {
    if (complaint[0] == 0 && text.find(sign) != std::string_view::npos) complaint = warning;
  }
  return 1;
}

tmsize_t TiffFile::on_read(thandle_t self, void* to, tmsize_t count) {
  TiffFile& file = *static_cast<TiffFile*>(self);
  if (count < 0 || file.position_ >= file.bytes_.size()) return 0;
  if (file.opening_ && !file.bytes_.in_memory()) {
    if (static_cast<size_t>(count) > kMostTagBytes - file.bytes_read_to_open_) return 0;
    file.bytes_read_to_open_ += count;
  }
  const size_t given = file.bytes_.copy(file.position_, count, to);
  file.position_ += given;
  return static_cast<tmsize_t>(given);
}

toff_t TiffFile::on_seek(thandle_t self, toff_t offset, int whence) {
  TiffFile& file = *static_cast<TiffFile*>(self);
  if (whence == SEEK_CUR) offset += file.position_;
  if (whence == SEEK_END) offset += file.bytes_.size();
  return file.position_ = offset;
}

// A file that is open for reading is never written through its mapping.
int TiffFile::on_map(thandle_t self, void** start, toff_t* size) {
  const ImageBytes& source = static_cast<TiffFile*>(self)->bytes_;
  if (!source.in_memory()) return 0;
  const std::string_view bytes = source.memory();
  *start = const_cast<char*>(bytes.data());
  *size = bytes.size();
  return 1;
}

}  // namespace boxcar
