#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

namespace boxcar {

/// An open regular file. It is read, never mapped: a mapped file that training overwrites would
/// bring SIGBUS. Thread-safe.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  uint64_t size() const { return version_.size; }

  /// Fills `bytes`, or fails because the file is cut off.
  void read(uint64_t offset, std::span<std::byte> bytes) const;
  /// Up to `most` bytes; fewer at the end of the file.
  std::string text(uint64_t offset, size_t most) const;

  /// Whether the path has been written to or replaced since it was opened.
  bool changed() const;
  double seconds_since_written() const;

 private:
  struct Version {
    uint64_t inode = 0;
    uint64_t size = 0;
    double modified = 0;
    double status_changed = 0;

    bool operator==(const Version&) const = default;
  };
  static Version version_of(const struct stat& status);

  std::filesystem::path path_;
  int descriptor_ = -1;
  Version version_;
};

/// Calls `read`, and calls it afresh if the file changed meanwhile, whether or not it failed.
/// Errors name the path.
void read_unchanged(const std::filesystem::path& path,
                    const std::function<void(const InputFile&)>& read);

/// A whole file of at most `most` bytes. Errors name the path.
std::string read_text_file(const std::filesystem::path& path, size_t most);

/// A path as messages show it.
std::string quote_path(const std::filesystem::path& path);

/// Whether `name`, which a file or a server chose, stays inside the folder that it is joined to.
bool stays_inside(const std::filesystem::path& name);

}  // namespace boxcar
