#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/video/child_process.h"
#include "server/video/video_reader.h"

namespace boxcar {

/// How to run FFmpeg so that it writes a source's frames to standard output as bare RGB, and tells
/// of each in its log first.
struct DecoderCommand {
  /// With `careful_from`, it starts that many seconds into a file and decodes one frame at a time,
  /// so that its log shows which frame a fault is in.
  DecoderCommand(const std::string& source, const VideoOptions& options,
                 std::optional<double> careful_from = {});

  std::vector<std::string> arguments;
  /// Its standard input: the file, or a script that holds the URL. So no name that a user gave is
  /// among the arguments, to be misread there or seen by others.
  OwnedFd input;
  bool is_regular_file = false;
};

}  // namespace boxcar
