#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/video/child_process.h"
#include "server/video/video_reader.h"

namespace boxcar {

/// Encodes frames as an MP4 that a browser plays, each at its own time, in an FFmpeg process of its
/// own. An odd side gains a black pixel, and frames of another size are fitted into the first
/// one's.
class VideoWriter {
 public:
  /// Fails, with the cure, unless FFmpeg is installed with an H.264 encoder.
  static void check_encoder();

  /// `file` is the descriptor of an empty regular file, which must stay open. From now on this
  /// process ignores SIGPIPE.
  explicit VideoWriter(int file);

  void write(VideoFrame frame);
  /// Without this the file is of no use. There must have been a frame.
  void finish();

 private:
  void start(const VideoFrame& first, double gap);
  void send(const VideoFrame& frame);
  void put(std::string_view bytes);
  [[noreturn]] void fail_to_encode();

  int file_;
  Pipe frames_{true};
  OwnedFd log_;
  std::unique_ptr<ChildProcess> process_;
  std::optional<VideoFrame> first_;  ///< It waits for the second, which shows the frame rate.
  double origin_ = 0;
  int64_t last_time_ = 0;
  int64_t count_ = 0;
};

}  // namespace boxcar
