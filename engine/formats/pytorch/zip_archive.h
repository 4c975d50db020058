#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/formats/input_file.h"

struct zip;

namespace boxcar {

/// A zip file's entries. Several threads may call read() at once; nothing else is thread-safe.
class ZipArchive {
 public:
  struct Entry {
    uint64_t index = 0;
    uint64_t bytes = 0;  ///< Unpacked.
  };

  /// `file` must outlive it.
  explicit ZipArchive(const InputFile& file);
  ~ZipArchive();

  std::vector<std::string> names() const;
  std::optional<Entry> find(const std::string& name) const;

  /// Fills `bytes`, which has the entry's size, and checks their CRC.
  void read(uint64_t index, std::span<std::byte> bytes);

 private:
  class Source;

  const InputFile& file_;
  std::mutex mutex_;  // Guards libzip.
  std::unique_ptr<Source> source_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
};

}  // namespace boxcar
