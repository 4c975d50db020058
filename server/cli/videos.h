#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "server/files/detect_video.h"

namespace boxcar {

/// What `boxcar detect` does with each video: it prints the frames' results, and may draw them.
class Videos {
 public:
  struct Options {
    DetectVideoOptions detecting;
    bool mot = false;  ///< MOTChallenge's rows, in place of JSON lines.
    std::string draw;  ///< A folder, or empty.
  };

  /// `sources` are all of the command's videos. If there are any, it fails unless FFmpeg is up to
  /// the work.
  Videos(Options options, const std::vector<std::string>& sources);

  enum class Outcome { kDone, kFailed, kInterrupted };

  /// It reports a video's own failure, and throws only if it cannot print. SIGINT and SIGTERM end
  /// the video early, and leave what has been drawn of it.
  Outcome detect(ImageService& service, const std::string& source);

 private:
  void print_frames(ImageService& service, const std::string& source,
                    const DetectVideoOptions& detecting,
                    const std::function<void(VideoFrame, const Reply&)>& also) const;
  void draw_frames(ImageService& service, const std::string& source, DetectVideoOptions detecting);
  std::filesystem::path drawing_path(const std::string& source);

  Options options_;
  std::set<std::filesystem::path> taken_;  ///< The real paths of the sources and the drawings.
};

}  // namespace boxcar
