#include "server/video/video_reader.h"

#include <algorithm>
#include <iomanip>

#include "engine/base/error_of.h"
#include "server/video/decoder.h"
#include "server/video/ffmpeg.h"
#include "server/video/file_signs.h"
#include "server/video/video_source.h"

namespace boxcar {
namespace {

/// For a frame that has no time, before any has had one.
constexpr double kUsualGap = 0.04;
/// Times that are nearer than this are one frame's. Seeking rounds them.
constexpr double kSameTime = 0.0015;
/// How long before a fault the second look starts, in seconds.
constexpr double kRunUp = 2;
/// How many frames may be stored before one that is shown earlier.
constexpr int kMostReordered = 4;

/// What to do about FFmpeg's reason for giving no frame at all, or "".
std::string_view cure_for(std::string_view reason) {
  constexpr std::pair<const char*, const char*> kCures[] = {
      {"moov atom not found", "the recording was cut off before its index was written"},
      {"matches no streams", "it has no video in it"},
      {" 401 ", "check the user name and the password"},
      {" 403 ", "check the user name and the password"},
      {" 404 ", "check the URL's path"},
      {"Connection refused", "check the host and the port, and that the camera is on"},
      {"Failed to resolve", "check the host's name"},
      {"ertificate", "name one to trust in SSL_CERT_FILE, or give --trust-any-stream"},
      {"resource busy", "another program is using the camera"},
      {"Invalid data found", "it is not a video, or its start is damaged"}};
  for (const auto& [sign, cure] : kCures) {
    if (reason.find(sign) != std::string_view::npos) return cure;
  }
  return "";
}

}  // namespace

std::string without_secrets(const std::string& source) {
  return source.find("://") == std::string::npos ? source : StreamUrl(source).shown();
}

void check_ffmpeg() { Ffmpeg::installed(); }

struct VideoReader::State {
  State(std::string given_source, VideoOptions given_options)
      : source(std::move(given_source)),
        options(std::move(given_options)),
        live(boxcar::is_live(source)) {
    require(options.every >= 1, "one frame in ", options.every, " cannot be read");
    const DecoderCommand command(source, options);
    may_look_again = command.is_regular_file;
    cut_short = command.is_regular_file && is_shorter_than_it_says(command.input.get());
    decoder = std::make_unique<Decoder>(command, options.cancelled);
  }

  std::optional<VideoFrame> next() {
    while (true) {
      const TimePoint deadline =
          live || is_url(source) ? after(steady_now(), options.stall_timeout) : kNoDeadline;
      const std::optional<LoggedFrame> logged = decoder->next_logged(deadline);
      // A file on a web server may have any name, and must lose no frame.
      if (logged && count == 0 && !options.is_camera && is_http() && log().codec != "mjpeg")
        live = false;
      const bool faulty = logged ? logged->after_decoder_fault : !log().decoder_fault.empty();
      if (faulty && !live) {
        if (look_again()) continue;
        fail_as_damaged(log().decoder_fault);
      }
      if (!logged) break;
      if (!duration) duration = log().duration;

      VideoFrame frame{count, time_of(*logged), logged->size, {}, logged->pixel_aspect};
      const bool is_new = !looked_again_from || count == 0 || frame.seconds > seconds + kSameTime;
      // A container reads ahead of the decoder, so its fault lies where the frames break off.
      if (!live && count > 1 && frame.seconds - seconds > 1.5 * longest_gap) {
        if (logged->after_container_fault) fail_as_damaged(log().container_fault);
        if (cut_short && is_among_the_last(frame.seconds)) fail_as_cut_short();
      }
      const bool has_pixels = looked_again_from || logged->number % options.every == 0;
      if (has_pixels) {
        frame.pixels.resize(checked_bytes(frame.size));
        if (!decoder->read_pixels(frame.pixels, deadline)) break;
      }
      if (!is_new || logged->lacks_key_frame) continue;
      if (count++ > 0) longest_gap = std::max(longest_gap, frame.seconds - seconds);
      seconds = frame.seconds;
      if (has_pixels && (!looked_again_from || frame.index % options.every == 0)) return frame;
    }
    check_ending();
    return std::nullopt;
  }

  const DecoderLog& log() const { return decoder->log(); }

  bool is_http() const { return is_url(source) && StreamUrl(source).scheme().starts_with("http"); }

  double time_of(const LoggedFrame& frame) {
    const double gap = longest_gap > 0 ? longest_gap : kUsualGap;
    if (!live) {
      if (frame.seconds) return *frame.seconds + looked_again_from.value_or(0);
      return count == 0 ? 0 : seconds + gap;
    }
    // MJPEG over HTTP has no times, and FFmpeg would make up 25 frames a second.
    const bool timed = frame.seconds && !(log().codec == "mjpeg" && is_http());
    const double now = Seconds(steady_now().time_since_epoch()).count();
    const double time = timed ? frame.seconds.value_or(0) : now;
    if (count == 0) origin = time;
    if (time - origin < seconds) origin = time - seconds;  // A camera's clock may be set back.
    return time - origin;
  }

  size_t checked_bytes(Size size) const {
    const int64_t pixels = int64_t{size.width} * size.height;
    if (size.width <= 0 || size.height <= 0 || pixels > options.max_frame_pixels) {
      fail_as_too_large(cat("frame ", count, " is ", size.width, 'x', size.height));
    }
    return 3 * static_cast<size_t>(pixels);
  }

  /// The decoder's threads work some frames ahead, so whole frames may lie between the last one
  /// given and a fault. This starts a decoder that takes them one at a time.
  bool look_again() {
    if (!std::exchange(may_look_again, false)) return false;
    first_fault = log().decoder_fault;
    VideoOptions all = options;
    all.every = 1;
    looked_again_from = std::max(seconds - kRunUp, 0.0);
    decoder.reset();
    decoder = std::make_unique<Decoder>(DecoderCommand(source, all, looked_again_from),
                                        options.cancelled);
    return true;
  }

  /// Tells a gap that a cut has left from one in the recording itself.
  bool is_among_the_last(double time) const {
    VideoOptions all = options;
    all.every = 1;
    Decoder ahead(DecoderCommand(source, all, time), options.cancelled);
    std::string pixels;
    for (int seen = 0; seen <= kMostReordered; ++seen) {
      const std::optional<LoggedFrame> frame = ahead.next_logged(kNoDeadline);
      if (!frame) return true;
      pixels.resize(checked_bytes(frame->size));
      ahead.read_pixels(pixels, kNoDeadline);
    }
    return false;
  }

  void check_ending() const {
    const ChildProcess::Ending ending = decoder->ending();
    if (ending.signal != 0) fail(Code::kUnavailable, describe(ending), place());
    const Code code = live || is_url(source) ? Code::kUnavailable : Code::kInvalidArgument;
    if (count == 0 && !log().first_error.empty()) {
      check_for_too_large();
      require(log().first_error.find("Format not on whitelist") == std::string::npos &&
                  !log().first_error.starts_with("Not detecting m3u8"),
              "it is not a video, but a playlist or another kind of file; give the video itself");
      const std::string_view cure = cure_for(log().first_error);
      fail(code, "cannot read it as a video: ", quoted(log().first_error), cure.empty() ? "" : "; ",
           cure);
    }
    if (!live && !log().container_fault.empty()) fail_as_damaged(log().container_fault);
    if (!first_fault.empty()) fail_as_damaged(first_fault);
    if (cut_short) fail_as_cut_short();
    if (ending.failed()) {
      fail(code, describe(ending), place(),
           log().last_error.empty() ? "" : ": " + quoted(log().last_error));
    }
    if (count == 0) fail(code, "it has no frames");
  }

  void check_for_too_large() const {
    if (log().first_error.find("exceeds specified max pixel count") != std::string::npos) {
      fail_as_too_large("its frames are too large");
    }
  }

  [[noreturn]] void fail_as_too_large(std::string_view what) const {
    fail(Code::kTooLarge, what, ", and the limit is ", options.max_frame_pixels,
         " pixels; use a smaller video, or raise --max-image-pixels");
  }

  [[noreturn]] void fail_as_damaged(const std::string& sign) const {
    check_for_too_large();
    fail(Code::kInvalidArgument, "the video is cut off or damaged", place(), ": FFmpeg says ",
         quoted(first_fault.empty() ? sign : first_fault),
         count == 0 && is_http() ? "; if it is whole, its server cannot seek, so download it" : "");
  }

  [[noreturn]] void fail_as_cut_short() const {
    fail(Code::kInvalidArgument, "the video is cut off or damaged", place(),
         ": the file ends in the middle of its data");
  }

  std::string place() const {
    if (count == 0) return " before its first frame";
    return cat(" after frame ", count - 1, ", at ", std::fixed, std::setprecision(3), seconds,
               " s");
  }

  std::string quoted(const std::string& line) const {
    constexpr std::string_view kInput = "file:/proc/self/fd/0: ";
    if (is_url(source)) return quote(StreamUrl(source).scrub(line));
    return quote(line.starts_with(kInput) ? line.substr(kInput.size()) : line);
  }

  const std::string source;
  const VideoOptions options;
  bool live;
  std::unique_ptr<Decoder> decoder;  ///< Null after the end.
  std::optional<double> duration;

  int64_t count = 0;   ///< Of the frames so far.
  double seconds = 0;  ///< The last one's time.
  double longest_gap = 0;
  double origin = 0;  ///< A live source's own time at its first frame.

  bool cut_short = false;
  bool may_look_again = false;
  std::optional<double> looked_again_from;
  std::string first_fault;
};

VideoReader::VideoReader(const std::string& source, const VideoOptions& options)
    : state_(std::make_unique<State>(source, options)) {}

VideoReader::~VideoReader() = default;

std::optional<VideoFrame> VideoReader::next() {
  if (!state_->decoder) return std::nullopt;
  std::optional<VideoFrame> frame;
  const std::optional<Error> error = error_of([&] { frame = state_->next(); });
  if (!frame) state_->decoder.reset();
  if (!error) return frame;
  if (error->code() != Code::kDeadlineExceeded) fail(error->code(), error->what());
  fail(Code::kUnavailable, "the stream stalled", state_->place(), ": nothing came for ",
       state_->options.stall_timeout.count(), " s");
}

std::optional<double> VideoReader::duration() const { return state_->duration; }

bool VideoReader::is_live() const { return state_->live; }

}  // namespace boxcar
