#pragma once

#include <functional>
#include <string>

#include "server/files/image_service.h"
#include "server/video/video_reader.h"

namespace boxcar {

/// Whether an argument is a URL, a camera, or a file that is named or starts as a video does.
bool is_video(const std::string& argument);

struct DetectVideoOptions {
  RequestOptions request;  ///< It may ask for tracks.
  VideoOptions reading;
  bool keeps_pixels = false;  ///< Otherwise `take` gets frames without them.
};

/// Detects in a video's frames, several at a time while the next are decoded, and shows progress.
/// Of a live source it takes one at a time, the newest. `take` gets them on this thread, in order.
/// It fails at the first frame that cannot be read or detected in, or with kCancelled after a stop.
void detect_video(ImageService& service, const std::string& source,
                  const DetectVideoOptions& options,
                  const std::function<void(VideoFrame, const Reply&)>& take);

}  // namespace boxcar
