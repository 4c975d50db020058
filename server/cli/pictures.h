#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "preprocessing/decode/decode.h"
#include "server/pipeline/request.h"

namespace boxcar {

/// Writes each image with its detections drawn on it. Thread-safe.
class Pictures {
 public:
  /// Makes the folder, and gives each of `sources` a name in it that no other picture has, and no
  /// file but an earlier run's picture. Fails if a picture's own name is that of a source.
  Pictures(const std::filesystem::path& folder, const std::vector<std::string>& sources,
           const DecodeOptions& decoding);

  /// Whether `file` is a picture that an earlier run drew in `folder`.
  static bool drew(const std::filesystem::path& folder, const std::filesystem::path& file);

  /// `bytes` are those of the source at `index`.
  void write(size_t index, std::string_view bytes, const Reply& reply) const;
  /// For a source that was too large to decode whole: the picture is of its overview.
  void write_overview(size_t index, StripImage& strips, const Reply& reply) const;

 private:
  void save(size_t index, const Image& image) const;

  std::vector<std::filesystem::path> paths_;
  DecodeOptions decoding_;
};

}  // namespace boxcar
