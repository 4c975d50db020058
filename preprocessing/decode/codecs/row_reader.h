#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/codecs/deep_samples.h"

namespace boxcar {

/// How a file is read a band of rows at a time.
struct RowLayout {
  /// The rows of a band, unless the file's own tiles or strips ask for more. At 20,000 pixels
  /// across, they stay in the second cache.
  static constexpr int kUsualRows = 16;
  /// The most that a codec and one band may take.
  static constexpr size_t kMostBytes = size_t{512} << 20U;

  /// Its `work_bytes` are for reading a band.
  StoredImage stored;
  int band_rows = kUsualRows;
  /// Only for 16-bit samples: how many bits the file says are in use, or 0.
  std::optional<int> declared_bits = std::nullopt;
};

/// Decodes a file from its first stored row to its last. It takes little memory until the first
/// read(). For one thread at a time, and of no use after it has failed.
class RowReader {
 public:
  virtual ~RowReader() = default;
  virtual RowLayout layout() const = 0;
  /// Writes the next band, or what is left at the end, with three or four bytes to a pixel as the
  /// options asked. `deep` scales 16-bit samples.
  virtual void read(int rows, DeepSamples& deep, uint8_t* pixels) = 0;
};

/// A command that makes any image one that can be read in strips.
inline constexpr std::string_view kTiledTiffCommand =
    "vips tiffsave IN OUT.tif --tile --bigtiff --compression deflate";

/// For a file that cannot be read in strips `because` of something, which `command` mends.
[[noreturn]] inline void fail_without_strips(std::string_view because,
                                             std::string_view command = kTiledTiffCommand) {
  throw ErrorWithCure(
      Code::kTooLarge,
      cat("is too large to decode whole, and cannot be read in strips because ", because,
          "; convert it with `", command, "`, or raise --max-image-pixels and --max-image-bytes"));
}

}  // namespace boxcar
