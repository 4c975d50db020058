#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "engine/batching/clock.h"
#include "server/video/decoder_command.h"
#include "server/video/decoder_log.h"

namespace boxcar {

/// One run of a DecoderCommand. Its waits fail with kCancelled after a stop, and with
/// kDeadlineExceeded at their deadline.
class Decoder {
 public:
  Decoder(const DecoderCommand& command, const std::stop_token& cancelled);

  /// Empty once the process has ended.
  std::optional<LoggedFrame> next_logged(TimePoint deadline);
  /// Fills `pixels`. False if the process ended first.
  bool read_pixels(std::string& pixels, TimePoint deadline);

  const DecoderLog& log() const { return log_; }
  /// For after one of those has found the end.
  ChildProcess::Ending ending();

 private:
  /// Waits until there is more of the log, which it reads, or there are pixels, which it tells.
  bool wait(TimePoint deadline);
  /// Whether there was any.
  bool read_log();

  Pipe pixels_{true};
  Pipe text_;
  std::unique_ptr<ChildProcess> process_;
  std::stop_token cancelled_;
  std::stop_callback<std::function<void()>> on_cancel_;
  DecoderLog log_;
};

}  // namespace boxcar
