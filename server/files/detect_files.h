#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/files/image_service.h"

namespace boxcar {

struct DetectFilesOptions {
  RequestOptions request;
  size_t max_image_bytes = ~size_t{0};
  /// May be empty. Gets each image that succeeded with its file's bytes, as soon as it has, so on
  /// several threads at once, and may decode it within the memory budget. If it throws, the image
  /// has failed.
  std::function<void(size_t index, std::string_view bytes, const Reply&)> also;
  /// In its place, for an image that was read in strips.
  std::function<void(size_t index, StripImage&, const Reply&)> also_in_strips;
};

/// Detects in every file, several at a time, and shows progress. `take` gets the replies on this
/// thread, in the files' order; if it throws, the rest are cancelled. A file that cannot be read
/// gets a reply with an error. One that is refused for lack of room is sent again.
void detect_files(ImageService& service, const std::vector<std::string>& files,
                  const DetectFilesOptions& options,
                  const std::function<void(size_t index, const Reply&)>& take);

}  // namespace boxcar
