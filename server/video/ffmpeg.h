#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "server/video/child_process.h"

namespace boxcar {

/// The `ffmpeg` program on the PATH.
class Ffmpeg {
 public:
  /// Fails, and names the package, if there is none or it is too old. Thread-safe.
  static const Ffmpeg& installed();

  /// Whether it is this release or a later one.
  bool at_least_5_0() const { return format_library_ >= std::pair(59, 16); }
  bool at_least_5_1() const { return format_library_ >= std::pair(59, 27); }
  bool at_least_8_0() const { return format_library_ >= std::pair(62, 3); }

  /// The option that neither repeats nor drops a frame, whatever its time.
  std::vector<std::string> keep_every_frame() const;

  /// It gets only those of our variables that it needs, since another may hold a password.
  std::unique_ptr<ChildProcess> start(const std::vector<std::string>& arguments,
                                      std::array<int, 3> standard) const;

  /// What it prints for these arguments, such as a list of its encoders.
  std::string ask(const std::vector<std::string>& arguments) const;

 private:
  Ffmpeg();

  std::string path_;
  /// libavformat's version, since a build between releases has no other.
  std::pair<int, int> format_library_;
};

/// Such as "FFmpeg was ended by signal 9 (Killed)".
std::string describe(const ChildProcess::Ending& ending);

inline void append(std::vector<std::string>& arguments, const std::vector<std::string>& more) {
  arguments.insert(arguments.end(), more.begin(), more.end());
}

}  // namespace boxcar
