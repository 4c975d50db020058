#include "engine/formats/pytorch/zip_archive.h"

#include <libdeflate.h>
#include <zip.h>

#include <algorithm>

#include "engine/base/error.h"

namespace boxcar {
namespace {

// Small enough to be in the L2 cache still when its CRC is taken.
constexpr size_t kBlock = size_t{256} << 10U;

[[noreturn]] void damaged(const std::string& how) {
  fail(Code::kInvalidArgument, "the file is cut off or damaged (", how,
       "); copy or download it again");
}

}  // namespace

/// Lets libzip read an InputFile, from a position of its own and with no buffer between.
class ZipArchive::Source {
 public:
  explicit Source(const InputFile& file) : file_(file) { zip_error_init(&error_); }
  ~Source() { zip_error_fini(&error_); }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  uint64_t position() const { return position_; }

  zip* open() {
    zip_source_t* source = zip_source_function_create(
        [](void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
          return static_cast<Source*>(self)->answer(command, data, length);
        },
        this, &error_);
    zip* archive = source != nullptr ? zip_open_from_source(source, ZIP_RDONLY, &error_) : nullptr;
    if (archive == nullptr) {
      zip_source_free(source);
      damaged(zip_error_code_zip(&error_) == ZIP_ER_NOZIP ? "the end of its zip archive is missing"
                                                          : zip_error_strerror(&error_));
    }
    return archive;
  }

 private:
  zip_int64_t answer(zip_source_cmd_t command, void* data, zip_uint64_t length) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_OPEN:
        position_ = 0;
        return 0;
      case ZIP_SOURCE_READ:
        return read({static_cast<std::byte*>(data), std::min(length, file_.size() - position_)});
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t target =
            zip_source_seek_compute_offset(position_, file_.size(), data, length, &error_);
        if (target < 0) return -1;
        position_ = target;
        return 0;
      }
      case ZIP_SOURCE_TELL:
        return static_cast<zip_int64_t>(position_);
      case ZIP_SOURCE_STAT: {
        auto* status = static_cast<zip_stat_t*>(data);
        zip_stat_init(status);
        status->size = file_.size();
        status->valid = ZIP_STAT_SIZE;
        return sizeof *status;
      }
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error_, data, length);
      default:
        return 0;
    }
  }

  zip_int64_t read(std::span<std::byte> bytes) {
    try {
      file_.read(position_, bytes);
    } catch (const Error&) {  // It must not pass through C.
      zip_error_set(&error_, ZIP_ER_READ, 0);
      return -1;
    }
    position_ += bytes.size();
    return std::ssize(bytes);
  }

  const InputFile& file_;
  uint64_t position_ = 0;
  zip_error_t error_{};
};

ZipArchive::ZipArchive(const InputFile& file)
    : file_(file),
      source_(std::make_unique<Source>(file)),
      archive_(source_->open(), zip_discard) {}

ZipArchive::~ZipArchive() = default;

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> names;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    if (const char* name = zip_get_name(archive_.get(), i, 0)) names.emplace_back(name);
  }
  return names;
}

std::optional<ZipArchive::Entry> ZipArchive::find(const std::string& name) const {
  zip_stat_t status;
  if (zip_stat(archive_.get(), name.c_str(), 0, &status) != 0) return std::nullopt;
  return Entry{status.index, status.size};
}

void ZipArchive::read(uint64_t index, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  std::unique_lock lock(mutex_);
  zip_stat_t status;
  if (zip_stat_index(archive_.get(), index, 0, &status) != 0) damaged(zip_strerror(archive_.get()));
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry(zip_fopen_index(archive_.get(), index, 0),
                                                          zip_fclose);
  if (!entry) damaged(zip_strerror(archive_.get()));
  const auto unpack = [&](std::span<std::byte> block) {
    const zip_int64_t count = zip_fread(entry.get(), block.data(), block.size());
    if (count < 0) damaged(zip_file_strerror(entry.get()));
    if (count != std::ssize(block)) damaged("an entry ends early");
  };

  // torch does not compress. Such an entry is read directly, on many threads and with a CRC many
  // times as fast as libzip's; taking its first byte through libzip shows where it starts.
  const bool direct = status.comp_method == ZIP_CM_STORE;
  uint64_t start = 0;
  if (direct) {
    unpack(bytes.first(1));
    start = source_->position() - 1;
    entry.reset();
    lock.unlock();
  }
  uint32_t crc = 0;
  for (size_t at = 0; at < bytes.size(); at += kBlock) {
    const std::span<std::byte> block = bytes.subspan(at, std::min(kBlock, bytes.size() - at));
    if (direct) {
      file_.read(start + at, block);
    } else {
      unpack(block);
    }
    crc = libdeflate_crc32(crc, block.data(), block.size());
  }
  // torch writes 0 when it is told not to compute CRCs.
  if (status.crc != 0 && status.crc != crc) damaged(quote(status.name) + " fails its checksum");
}

}  // namespace boxcar
