#include "server/video/decoder.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "engine/base/error.h"
#include "server/video/ffmpeg.h"

namespace boxcar {
namespace {

/// Reads what is there, and closes `from` at its end.
size_t read_some(OwnedFd& from, char* to, size_t most) {
  if (!from) return 0;
  const ssize_t count = read(from.get(), to, most);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) from.close();
  return std::max<ssize_t>(count, 0);
}

}  // namespace

Decoder::Decoder(const DecoderCommand& command, const std::stop_token& cancelled)
    : process_(Ffmpeg::installed().start(command.arguments,
                                         {command.input.get(), pixels_.to.get(), text_.to.get()})),
      cancelled_(cancelled),
      on_cancel_(cancelled, [this] { process_->kill(); }) {
  for (Pipe* pipe : {&pixels_, &text_}) {
    pipe->to.close();
    fcntl(pipe->from.get(), F_SETFL, O_NONBLOCK);
  }
}

bool Decoder::read_log() {
  std::array<char, 16384> block;
  const size_t count = read_some(text_.from, block.data(), block.size());
  log_.add({block.data(), count});
  return count > 0;
}

bool Decoder::wait(TimePoint deadline) {
  const double left = Seconds(deadline - steady_now()).count();
  std::array<pollfd, 2> pipes = {{{pixels_.from.get(), POLLIN, 0}, {text_.from.get(), POLLIN, 0}}};
  poll(pipes.data(), pipes.size(), static_cast<int>(std::clamp(left * 1000 + 1, 0.0, 60'000.0)));
  if (cancelled_.stop_requested()) fail(Code::kCancelled, "the video was stopped");
  if (left < 0 && pipes[0].revents == 0) fail(Code::kDeadlineExceeded, "no frame came");
  if (pipes[1].revents != 0) read_log();
  return pipes[0].revents != 0;
}

std::optional<LoggedFrame> Decoder::next_logged(TimePoint deadline) {
  while (log_.frames.empty() && text_.from) {
    if (!wait(deadline) || !log_.frames.empty() || read_log()) continue;
    // A frame's line is written before its pixels, so only their end can have come.
    if (char byte = 0; read_some(pixels_.from, &byte, 1) > 0) {
      fail(Code::kInternal, "FFmpeg gave a frame that its log does not tell of");
    }
  }
  if (cancelled_.stop_requested()) fail(Code::kCancelled, "the video was stopped");
  if (log_.frames.empty()) return std::nullopt;
  const LoggedFrame frame = log_.frames.front();
  log_.frames.pop_front();
  return frame;
}

bool Decoder::read_pixels(std::string& pixels, TimePoint deadline) {
  size_t filled = 0;
  while (filled < pixels.size() && pixels_.from) {
    const size_t count = read_some(pixels_.from, pixels.data() + filled, pixels.size() - filled);
    filled += count;
    if (count == 0 && pixels_.from) wait(deadline);
  }
  return filled == pixels.size();
}

ChildProcess::Ending Decoder::ending() {
  pixels_.from.close();
  while (text_.from) wait(kNoDeadline);
  if (cancelled_.stop_requested()) fail(Code::kCancelled, "the video was stopped");
  return process_->wait();
}

}  // namespace boxcar
