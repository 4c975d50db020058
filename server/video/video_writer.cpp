#include "server/video/video_writer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <csignal>

#include "engine/base/error.h"
#include "server/video/ffmpeg.h"

// Bare pixels have no times, so the frames go to FFmpeg as PPM pictures in the least of Matroska.

namespace boxcar {
namespace {

constexpr double kTicksASecond = 1e6;
/// So that two frames never share a time in the MP4, whose clock is coarser.
constexpr int64_t kLeastTicks = 100;
// The bounds of the stated frame rate, from which the encoder chooses its level.
constexpr double kLeastGap = 1.0 / 240;
constexpr double kMostGap = 60;
constexpr double kUsualGap = 0.04;

// Matroska's elements.
constexpr uint32_t kHeader = 0x1A45DFA3;
constexpr uint32_t kDocType = 0x4282;
constexpr uint32_t kSegment = 0x18538067;
constexpr uint32_t kInfo = 0x1549A966;
constexpr uint32_t kTimestampScale = 0x2AD7B1;
constexpr uint32_t kTracks = 0x1654AE6B;
constexpr uint32_t kTrackEntry = 0xAE;
constexpr uint32_t kTrackNumber = 0xD7;
constexpr uint32_t kTrackType = 0x83;
constexpr uint32_t kCodecId = 0x86;
constexpr uint32_t kDefaultDuration = 0x23E383;
constexpr uint32_t kVideo = 0xE0;
constexpr uint32_t kPixelWidth = 0xB0;
constexpr uint32_t kPixelHeight = 0xBA;
constexpr uint32_t kCluster = 0x1F43B675;
constexpr uint32_t kTimestamp = 0xE7;
constexpr uint32_t kSimpleBlock = 0xA3;
constexpr uint64_t kUnknownSize = (uint64_t{1} << 56U) - 1;
/// Track 1, at its cluster's time, and a key frame.
constexpr std::string_view kBlockStart("\x81\0\0\x80", 4);

std::string big_endian(uint64_t value) {
  std::string bytes(8, '\0');
  for (size_t i = 8; i-- > 0; value >>= 8U) bytes[i] = static_cast<char>(value);
  return bytes;
}

/// An element, or its start if `more` bytes of it are to follow.
std::string element(uint32_t id, const std::string& body, uint64_t more = 0) {
  const std::string name = big_endian(id);
  return name.substr(name.find_first_not_of('\0')) +
         big_endian((uint64_t{1} << 56U) | (body.size() + more)) + body;
}

std::string number(uint32_t id, uint64_t value) { return element(id, big_endian(value)); }

std::string stream_start(Size size, double gap) {
  const std::string track =
      number(kTrackNumber, 1) + number(kTrackType, 1) + element(kCodecId, "V_PPM") +
      number(kDefaultDuration, std::llround(gap * 1e9)) +
      element(kVideo, number(kPixelWidth, size.width) + number(kPixelHeight, size.height));
  return element(kHeader, element(kDocType, "matroska")) + element(kSegment, "", kUnknownSize) +
         element(kInfo, number(kTimestampScale, std::llround(1e9 / kTicksASecond))) +
         element(kTracks, element(kTrackEntry, track));
}

const std::vector<std::string>& encoder_arguments() {
  static const std::vector<std::string> arguments = []() -> std::vector<std::string> {
    const std::string encoders = Ffmpeg::installed().ask({"-hide_banner", "-encoders"});
    if (encoders.find(" libx264 ") != std::string::npos) {
      return {"-c:v", "libx264", "-preset", "veryfast", "-crf", "20", "-bf", "0"};
    }
    if (encoders.find(" libopenh264 ") != std::string::npos) {
      return {"-c:v", "libopenh264", "-b:v", "8M"};
    }
    fail(Code::kUnsupported,
         "this FFmpeg has no H.264 encoder; install one that has libx264 or libopenh264, as the "
         "package ffmpeg of Debian and Ubuntu does");
  }();
  return arguments;
}

std::string filters_for(const VideoFrame& first) {
  const auto [height, width] = first.size;
  return cat(
      "scale=", width, ':', height,
      ":force_original_aspect_ratio=decrease,format=rgb24,pad=", width + width % 2, ':',
      height + height % 2, ":(", width, "-iw)/2:(", height,
      "-ih)/2,scale=out_color_matrix=bt709:out_range=tv,format=yuv420p,setsar=", first.pixel_aspect,
      ",setparams=colorspace=bt709:color_primaries=bt709:color_trc=bt709:range=tv");
}

}  // namespace

void VideoWriter::check_encoder() { encoder_arguments(); }

VideoWriter::VideoWriter(int file) : file_(file), log_(memfd_create("log", MFD_CLOEXEC)) {
  std::signal(SIGPIPE, SIG_IGN);
}

void VideoWriter::start(const VideoFrame& first, double gap) {
  std::vector<std::string> arguments = {"-nostdin", "-loglevel", "error", "-y"};
  append(arguments, {"-probesize", "32", "-f", "matroska", "-c:v", "ppm", "-threads", "1"});
  append(arguments, {"-i", "pipe:0", "-vf", filters_for(first), "-enc_time_base", "1:90000"});
  append(arguments, Ffmpeg::installed().keep_every_frame());
  append(arguments, encoder_arguments());
  // To put the index first, FFmpeg opens the file again by its name.
  append(arguments, {"-movflags", "+faststart", "-f", "mp4", "file:/proc/self/fd/1"});
  process_ = Ffmpeg::installed().start(arguments, {frames_.from.get(), file_, log_.get()});
  frames_.from.close();
  origin_ = first.seconds;
  put(stream_start(first.size, std::clamp(gap, kLeastGap, kMostGap)));
  send(first);
}

void VideoWriter::write(VideoFrame frame) {
  if (!process_ && !first_) {
    first_ = std::move(frame);
    return;
  }
  if (const std::optional<VideoFrame> first = std::exchange(first_, std::nullopt)) {
    start(*first, frame.seconds - first->seconds);
  }
  send(frame);
}

void VideoWriter::send(const VideoFrame& frame) {
  const int64_t time = std::llround((frame.seconds - origin_) * kTicksASecond);
  last_time_ = count_++ == 0 ? 0 : std::max(time, last_time_ + kLeastTicks);
  const std::string block =
      cat(kBlockStart, "P6\n", frame.size.width, ' ', frame.size.height, "\n255\n");
  const size_t more = frame.pixels.size();
  put(element(kCluster, number(kTimestamp, last_time_) + element(kSimpleBlock, block, more), more));
  put(frame.pixels);
}

void VideoWriter::put(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(frames_.to.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to_encode();
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

void VideoWriter::finish() {
  if (const std::optional<VideoFrame> first = std::exchange(first_, std::nullopt)) {
    start(*first, kUsualGap);
  }
  require(process_ != nullptr, "there is no frame to write");
  frames_.to.close();
  // Some versions end with status 0 after a full disk, but none logs an error for nothing.
  if (process_->wait().failed() || lseek(log_.get(), 0, SEEK_END) > 0) fail_to_encode();
}

void VideoWriter::fail_to_encode() {
  frames_.to.close();
  const ChildProcess::Ending ending = process_->wait();
  std::string text(1024, '\0');
  text.resize(std::max<ssize_t>(pread(log_.get(), text.data(), text.size(), 0), 0));
  fail(Code::kInvalidArgument, "cannot write the drawn video: ",
       text.empty() ? describe(ending) : "FFmpeg says " + quote(text.substr(0, text.find('\n'))));
}

}  // namespace boxcar
