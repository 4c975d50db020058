#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/input/input_spec.h"

namespace boxcar {

/// What the log says of a frame, before its pixels are written.
struct LoggedFrame {
  int64_t number = 0;  ///< From 0, and from 0 again whenever the size changes.
  std::optional<double> seconds;
  Size size;
  double pixel_aspect = 1;
  /// Whether the log told of such a fault before this frame.
  bool after_decoder_fault = false;
  bool after_container_fault = false;
  /// It builds on frames from before the recording's start, so its pixels are made up.
  bool lacks_key_frame = false;
};

/// Reads the log of a DecoderCommand as it comes. Its texts may hold secrets.
class DecoderLog {
 public:
  void add(std::string_view bytes);

  std::deque<LoggedFrame> frames;  ///< For the reader to take.
  std::optional<double> duration;
  std::string codec;

  // Each is empty if there was none.
  std::string decoder_fault;    ///< The first sign that a frame is not whole.
  std::string container_fault;  ///< The first sign that data is missing.
  std::string first_error;
  std::string last_error;

 private:
  struct Line;
  void read_line(std::string_view text);
  void read_preamble(const Line& line);
  void read_frame(std::string_view text);
  void read_fault(const Line& line);

  std::string unfinished_;
  std::string container_;
  double time_base_ = 0;
  bool decoding_ = false;  ///< The input is open, and its own description is behind us.
  bool had_frame_ = false;
  bool lacks_key_frame_ = false;
  /// From FFmpeg 7 on, even a careful decoder runs ahead of the frames' lines, but says how far.
  std::optional<int64_t> last_whole_ticks_;
};

}  // namespace boxcar
