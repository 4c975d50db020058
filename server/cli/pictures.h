#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "server/pipeline/request.h"

namespace boxcar {

/// Writes each image with its boxes drawn on it. Thread-safe.
class Pictures {
 public:
  /// Makes the folder, and gives each of `sources` a name in it that no other picture has. Fails
  /// if a picture would replace one of the sources.
  Pictures(const std::filesystem::path& folder, const std::vector<std::string>& sources,
           bool apply_exif_orientation);

  /// `bytes` are those of the source at `index`.
  void write(size_t index, std::string_view bytes, const Reply& reply) const;

 private:
  std::vector<std::filesystem::path> paths_;
  bool apply_exif_orientation_;
};

}  // namespace boxcar
