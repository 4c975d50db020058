#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace boxcar {

/// A file in a cache, open for appending and for locking. Opening it makes it and its folders.
/// Errors name the path. Not thread-safe.
class CacheFile {
 public:
  explicit CacheFile(std::filesystem::path path);
  ~CacheFile();
  CacheFile(const CacheFile&) = delete;
  CacheFile& operator=(const CacheFile&) = delete;

  uint64_t size() const;
  void append(std::string_view bytes);
  void clear();
  /// Flushes it to the disk, and gives it its final name in one step.
  void publish_as(const std::filesystem::path& destination);

  /// Takes the lock that Python's filelock takes, until this is destroyed. False if it is held.
  bool try_lock();

 private:
  void open();
  [[noreturn]] void failed() const;

  std::filesystem::path path_;
  int descriptor_ = -1;
};

/// Follows links; false on any error.
bool file_exists(const std::filesystem::path& path);

/// A reader sees the old text or the new, never a part.
void write_atomically(const std::filesystem::path& path, std::string_view text);

/// Makes `link` a relative symbolic link to `target`, or a copy where there are no links.
void link_atomically(const std::filesystem::path& link, const std::filesystem::path& target);

}  // namespace boxcar
