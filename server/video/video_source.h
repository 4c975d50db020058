#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace boxcar {

/// Whether it starts with a scheme and "://".
bool is_url(std::string_view source);

/// Whether it is a V4L2 device, or is named as one.
bool is_camera_device(const std::string& source);

/// Whether the name ends as a video file's does, such as in .mp4.
bool has_video_extension(std::string_view name);

/// Whether its frames come in real time, and cannot wait: a device, or any URL but that of a video
/// file on a web server.
bool is_live(const std::string& source);

/// A stream's URL, which knows what of it is secret.
class StreamUrl {
 public:
  explicit StreamUrl(std::string_view text);

  /// Fails, with no secret in the error, unless it is a URL that can be read.
  void check() const;

  /// In lower case.
  const std::string& scheme() const { return scheme_; }
  /// Whole, with escapes in place of any spaces, control characters and the like.
  const std::string& escaped() const { return escaped_; }
  /// With no user name, password or query. Some cameras take those as "password=..." in the path,
  /// so that is left out too.
  const std::string& shown() const { return shown_; }
  bool has_secrets() const { return !secrets_.empty(); }

  /// A line of FFmpeg's log, with no URL but shown() and no secret.
  std::string scrub(std::string line) const;

 private:
  std::string scheme_;
  std::string escaped_;
  std::string shown_;
  std::vector<std::string> secrets_;
  bool has_host_ = false;
  bool ambiguous_ = false;  ///< What looks like the host may be a part of the password.
};

}  // namespace boxcar
