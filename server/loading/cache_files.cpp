#include "server/loading/cache_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/input_file.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& path, const std::error_code& error) {
  fail(Code::kResourceExhausted, "cannot write ", quote_path(path), ": ", error.message(),
       "; make room, or move the cache with HF_HOME or TORCH_HOME");
}

void make_parents(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) cannot_write(path, error);
}

fs::path temporary_beside(const fs::path& path) {
  return path.parent_path() / cat('.', std::random_device()(), ".tmp");
}

}  // namespace

CacheFile::CacheFile(fs::path path) : path_(std::move(path)) {
  make_parents(path_);
  open();
}

CacheFile::~CacheFile() { close(descriptor_); }

void CacheFile::open() {
  descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (descriptor_ < 0) failed();
}

void CacheFile::failed() const { cannot_write(path_, {errno, std::generic_category()}); }

uint64_t CacheFile::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) failed();
  return status.st_size;
}

void CacheFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) failed();
    if (count > 0) bytes.remove_prefix(count);
  }
}

void CacheFile::clear() {
  if (ftruncate(descriptor_, 0) != 0) failed();
}

void CacheFile::publish_as(const fs::path& destination) {
  if (fsync(descriptor_) != 0 || rename(path_.c_str(), destination.c_str()) != 0) failed();
}

bool CacheFile::try_lock() {
  // Some network file systems have no locks; the checksum still guards the result.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK && errno != EINTR;
  struct stat held {};
  struct stat named {};
  if (fstat(descriptor_, &held) == 0 && stat(path_.c_str(), &named) == 0 &&
      held.st_ino == named.st_ino) {
    return true;
  }
  close(descriptor_);  // Its last holder deleted it, so it locks nobody out.
  open();
  return false;
}

bool file_exists(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

void write_atomically(const fs::path& path, std::string_view text) {
  CacheFile file(temporary_beside(path));
  file.append(text);
  file.publish_as(path);
}

void link_atomically(const fs::path& link, const fs::path& target) {
  make_parents(link);
  const fs::path temporary = temporary_beside(link);
  std::error_code error;
  fs::create_symlink(target.lexically_relative(link.parent_path()), temporary, error);
  if (error) fs::copy_file(target, temporary, error);
  if (!error) fs::rename(temporary, link, error);
  if (error) cannot_write(link, error);
}

}  // namespace boxcar
