#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <vector>

#include "preprocessing/decode/decode.h"
#include "preprocessing/decode/region.h"

namespace boxcar {

/// An image file that is too large to decode whole. It is read once, from its first stored row to
/// its last, and only the rows that regions still need are kept. Its pixels are those that
/// decode_image() would give.
class StripImage {
 public:
  /// Reads the header. Fails with kTooLarge and the cure for a file that cannot be read in strips.
  StripImage(const std::filesystem::path& file, const DecodeOptions& options);
  ~StripImage();

  /// Upright.
  Size size() const;
  /// How many pixels along each side one pixel of the overview stands for.
  int reduction() const;
  /// size() over reduction(), rounded up.
  Size overview_size() const;

  /// Takes the regions that will be asked for, and returns them in the order in which to ask.
  std::vector<ImageRegion> plan(std::vector<ImageRegion> regions);
  /// The most memory that it holds, if no region is asked for while one that comes `window` or more
  /// places before it has not been. It comes after plan().
  size_t most_bytes(size_t window) const;

  /// The region at `index` of what plan() returned, once each. Thread-safe.
  Image take(size_t index);
  /// The whole image, reduced. It reads whatever is left of the file. Thread-safe.
  Image overview();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The upright size of an image file, from its header alone, however large the file is. Fails as
/// read_image_header() does.
Size read_image_size(const std::filesystem::path& file, const DecodeOptions& options);

}  // namespace boxcar
