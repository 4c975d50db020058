#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace boxcar {

/// The bytes of an image, in memory or in a file that is read a piece at a time. Copies share the
/// file, which has no position, so it is thread-safe.
class ImageBytes {
 public:
  /// The bytes must outlive it.
  explicit ImageBytes(std::string_view memory) : memory_(memory), size_(memory.size()) {}
  /// Fails unless it is a regular file that may be read.
  static ImageBytes open(const std::filesystem::path& file);

  uint64_t size() const { return size_; }
  bool in_memory() const { return file_ == nullptr; }
  /// Empty for a file.
  std::string_view memory() const { return memory_; }

  /// Returns how many it copied, which is fewer at the end or if the disk fails. It does not throw,
  /// so a C library may call it.
  size_t copy(uint64_t offset, size_t count, void* to) const;
  /// Likewise.
  std::string piece(uint64_t offset, size_t count) const;

 private:
  std::string_view memory_;
  uint64_t size_;
  std::shared_ptr<std::FILE> file_;
};

}  // namespace boxcar
