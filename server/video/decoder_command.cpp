#include "server/video/decoder_command.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "engine/base/error.h"
#include "server/video/ffmpeg.h"
#include "server/video/file_signs.h"
#include "server/video/video_source.h"

namespace boxcar {
namespace {

/// The containers that hold all of their own data. A playlist or a script, whatever its file is
/// called, would have FFmpeg open other files.
constexpr const char* kContainers =
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,nut,mxf,ivf,rm,wtv,dv,dhav,yuv4mpegpipe,gif,apng,"
    "h261,h263,h264,hevc,vvc,m4v,mpegvideo,vc1,obu,av1,dirac,dnxhd,mjpeg,mpjpeg,jpeg_pipe";

[[noreturn]] void fail_to_open() {
  const int number = errno;
  fail(number == ENOENT ? Code::kNotFound : Code::kInvalidArgument,
       "cannot open it: ", std::generic_category().message(number));
}

void read_file(const std::string& path, DecoderCommand& command) {
  // Opening a named pipe waits for its writer. That is left to FFmpeg, which can be stopped.
  std::error_code ignored;
  const int mode = std::filesystem::is_fifo(path, ignored) ? O_PATH : O_RDONLY;
  command.input = OwnedFd(open(path.c_str(), mode | O_CLOEXEC));
  struct stat status {};
  if (!command.input || fstat(command.input.get(), &status) != 0) fail_to_open();
  command.is_regular_file = S_ISREG(status.st_mode);
  require(command.is_regular_file || S_ISFIFO(status.st_mode), "it is not a file or a camera");
  require(!command.is_regular_file || status.st_size > 0, "the file is empty");
  // MPEG-TS marks a sound packet as corrupt wherever two recordings were joined.
  if (!is_transport_stream(command.input.get())) {
    append(command.arguments, {"-fflags", "+discardcorrupt"});
  }
  const std::optional<uint64_t> end = end_of_whole_frames(command.input.get());
  append(command.arguments,
         {"-format_whitelist", kContainers, "-protocol_whitelist", "file,subfile", "-i",
          cat(end ? cat("subfile,,start,0,end,", *end, ",,:") : "", "file:/proc/self/fd/0")});
}

void read_device(const std::string& path, DecoderCommand& command) {
  if (access(path.c_str(), R_OK | W_OK) != 0) {
    require(errno != EACCES, "cannot open it: permission denied; add this user to the group video");
    fail_to_open();
  }
  append(command.arguments, {"-fpsprobesize", "0", "-f", "video4linux2", "-i",
                             std::filesystem::absolute(path).native()});
}

std::string as_word(std::string_view text) {
  std::string word;
  for (const char letter : text) {
    if (letter == '\\' || letter == '\'' || letter == ' ') word += '\\';
    word += letter;
  }
  return word;
}

/// The script is for FFmpeg's concat demuxer, the one way to give it a URL but as an argument.
void read_url(const StreamUrl& url, bool live, bool checks_certificate, DecoderCommand& command) {
  url.check();
  const bool rtsp = url.scheme().starts_with("rtsp");
  std::vector<std::pair<std::string, std::string>> options;
  if (rtsp) options = {{"rtsp_transport", "tcp"}, {"allowed_media_types", "video"}};
  // FFmpeg would study five seconds of the stream, and then hand them over late.
  if (live) options.insert(options.end(), {{"analyzeduration", "500000"}, {"fpsprobesize", "0"}});
  if (checks_certificate && url.scheme().ends_with('s')) {
    options.emplace_back("tls_verify", "1");
    if (const char* file = std::getenv("SSL_CERT_FILE")) options.emplace_back("ca_file", file);
  } else if (url.scheme().ends_with('s') && Ffmpeg::installed().at_least_8_0()) {
    options.emplace_back("tls_verify", "0");  // FFmpeg 9 checks unless it is told not to.
  }
  if (!live) options.emplace_back("fflags", "+discardcorrupt");

  // Before 5.0 a script takes no options, so RTSP then tries UDP first.
  const bool script_has_options = Ffmpeg::installed().at_least_5_0();
  // RTSP takes no options for its TLS before 8.0. What cannot be checked gets no password.
  const bool can_check = url.scheme() == "rtsps" ? Ffmpeg::installed().at_least_8_0()
                                                 : script_has_options || !url.has_secrets();
  require(can_check || !checks_certificate || !url.scheme().ends_with('s'),
          "this FFmpeg cannot check that server's certificate; install FFmpeg 8 or later, or give ",
          "--trust-any-stream");
  append(command.arguments,
         {"-protocol_whitelist", cat("pipe,tcp,tls,http,https,httpproxy,crypto,rtmp,rtmps",
                                     rtsp && !script_has_options ? ",rtp,udp" : "")});
  if (!script_has_options && !url.has_secrets()) {
    for (const auto& [name, value] : options) append(command.arguments, {'-' + name, value});
    return append(command.arguments, {"-i", url.escaped()});
  }

  std::string script = cat("ffconcat version 1.0\nfile ", as_word(url.escaped()), '\n');
  if (script_has_options) {
    for (const auto& [name, value] : options)
      script += cat("option ", name, ' ', as_word(value), '\n');
  }
  command.input = OwnedFd(memfd_create("stream", MFD_CLOEXEC));
  if (pwrite(command.input.get(), script.data(), script.size(), 0) != std::ssize(script)) {
    fail(Code::kResourceExhausted,
         "cannot hand FFmpeg the URL: ", std::generic_category().message(errno));
  }
  append(command.arguments, {"-probesize", "32", "-fpsprobesize", "0", "-f", "concat", "-safe", "0",
                             "-auto_convert", "0", "-i", "pipe:0"});
}

}  // namespace

DecoderCommand::DecoderCommand(const std::string& source, const VideoOptions& options,
                               std::optional<double> careful_from) {
  const bool live = is_live(source);
  // A decoder counts its padding too, so the exact limit is the reader's to check.
  const int64_t most_pixels = std::min<int64_t>(options.max_frame_pixels, INT_MAX / 4) * 2 + 65536;
  arguments = {"-nostdin",          "-hide_banner", "-nostats",      "-loglevel",
               "repeat+level+info", "-max_pixels",  cat(most_pixels)};
  // Each thread that has a frame of its own delays the frames by one.
  if (live) append(arguments, {"-thread_type", "slice"});
  if (careful_from) append(arguments, {"-threads", "1", "-debug_ts"});
  if (careful_from > 0) append(arguments, {"-ss", std::to_string(careful_from.value_or(0))});

  if (is_url(source)) {
    read_url(StreamUrl(source), live, options.checks_certificate, *this);
  } else if (live) {
    read_device(source, *this);
  } else {
    read_file(source, *this);
  }

  // The log tells of every frame, but not of its side data, and only those that are wanted are
  // converted. Bicubic is OpenCV's choice too.
  const std::string select =
      options.every > 1 ? cat("select=not(mod(n\\,", options.every, ")),") : "";
  append(arguments, {"-map", "0:V:0", "-map_metadata", "-1", "-map_chapters", "-1", "-vf",
                     cat("sidedata=mode=delete,showinfo=checksum=0,", select,
                         "scale=flags=bicubic,format=rgb24"),
                     "-filter_threads", "1", "-noautoscale"});
  append(arguments, Ffmpeg::installed().keep_every_frame());
  append(arguments, {"-c:v", "rawvideo", "-threads", "1", "-f", "rawvideo", "-avioflags", "direct",
                     "-flush_packets", "1", "pipe:1"});
}

}  // namespace boxcar
