#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "engine/batching/clock.h"
#include "engine/input/input_spec.h"

namespace boxcar {

struct VideoFrame {
  int64_t index = 0;   ///< From 0, counting the frames that were passed over too.
  double seconds = 0;  ///< The container's time, from its start.
  Size size;
  std::string pixels;       ///< Upright RGB, with no gap between rows.
  double pixel_aspect = 1;  ///< How much wider than high a player shows each pixel.
};

struct VideoOptions {
  int64_t every = 1;  ///< Gives one frame in this many.
  int64_t max_frame_pixels = 128'000'000;
  /// How long a stream or a device may give no frame.
  Seconds stall_timeout{10};
  /// The operator says so. Otherwise, of what HTTP sends, only MJPEG is taken to be live.
  bool is_camera = false;
  /// Whether a server that speaks TLS must show a certificate that the system trusts, or one that
  /// the file $SSL_CERT_FILE does.
  bool checks_certificate = true;
  /// A stop ends the decoder, and makes next() fail with kCancelled.
  std::stop_token cancelled;
};

/// `source` with any user name, password and query left out, for logs, errors and replies.
std::string without_secrets(const std::string& source);

/// Fails, and names the package, unless FFmpeg is installed.
void check_ffmpeg();

/// The frames of a file, a stream's URL or a V4L2 device, decoded by an FFmpeg process of its own.
/// No secret of a URL reaches that process's arguments or an error. For one thread at a time.
/// An error does not name the source. A live one's frames are given even if packets were lost.
class VideoReader {
 public:
  VideoReader(const std::string& source, const VideoOptions& options);
  ~VideoReader();  ///< Ends the process.

  /// Waits for the next frame. Empty at the end. If the video is damaged, the stream stalls or the
  /// decoder dies, it fails after the last whole frame.
  std::optional<VideoFrame> next();

  // These are known from the first frame on.

  /// In seconds, if the container says.
  std::optional<double> duration() const;
  /// Whether its frames come whether or not they are taken, so that a slow model must skip some.
  bool is_live() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace boxcar
