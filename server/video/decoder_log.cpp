#include "server/video/decoder_log.h"

#include <algorithm>
#include <charconv>
#include <initializer_list>

namespace boxcar {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kLongestLine = 8192;

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts,
                             [&](std::string_view part) { return text.find(part) != kNone; });
}

/// Moves `text` past the next `key`, if it has one.
bool skip_past(std::string_view& text, std::string_view key) {
  const size_t at = text.find(key);
  if (at != kNone) text.remove_prefix(at + key.size());
  return at != kNone;
}

/// Reads the number after the next `key`, and moves `text` past it.
template <class Number>
bool take(std::string_view& text, std::string_view key, Number& number) {
  if (!skip_past(text, key)) return false;
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc();
}

/// Whether an error says nothing of the pixels, or nothing that another line will not say better.
/// A parser, which may have no name, finds some faults well ahead of the decoder.
bool is_harmless(std::string_view speaker, std::string_view text) {
  return speaker == "NULL" || speaker == "rawvideo" ||
         has_any(text, {"SEI", "APP fields", "EOI missing", "mmco: unref short", "co located POCs",
                        "number of reference frames", "monotonically", "missing picture in access",
                        "Invalid NAL unit size", "Impossible to open"});
}

/// A recording may start between key frames, and the decoder complains until it has one.
bool awaits_key_frame(std::string_view text) {
  return has_any(text, {"non-existing PPS", "PPS id out of range", "decode_slice_header",
                        "no frame!", "Could not find ref", "Invalid data found",
                        "Invalid frame dimensions", "NALU", "frame RPS"});
}

}  // namespace

/// Such as "[h264 @ 0x55d0] [error] no frame!".
struct DecoderLog::Line {
  explicit Line(std::string_view whole) : text(whole) {
    while (level.empty() && text.starts_with('[') && text.find("] ") != kNone) {
      const std::string_view tag = text.substr(1, text.find("] ") - 1);
      text.remove_prefix(tag.size() + 3);
      const size_t at = tag.find(" @ ");
      (at == kNone ? level : speaker) = tag.substr(0, at);
    }
  }
  bool is_error() const { return level == "error" || level == "fatal" || level == "panic"; }

  std::string_view speaker;
  std::string_view level;
  std::string_view text;
};

void DecoderLog::add(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t end = bytes.find('\n');
    unfinished_ += bytes.substr(0, std::min(end, kLongestLine - unfinished_.size()));
    if (end == kNone) return;
    read_line(unfinished_);
    unfinished_.clear();
    bytes.remove_prefix(end + 1);
  }
}

void DecoderLog::read_line(std::string_view text) {
  const Line line(text);
  read_preamble(line);
  // A line of another thread's may have been left unfinished, so these have no sure start.
  if (decoding_) {
    int64_t above = 0;
    int64_t below = 0;
    if (std::string_view rest = text;
        take(rest, "config in time_base:", above) && take(rest, "/", below) && below > 0) {
      time_base_ = static_cast<double>(above) / static_cast<double>(below);
    }
    int64_t ticks = 0;
    if (std::string_view rest = text; take(rest, "decoder -> pts:", ticks)) {
      had_frame_ = true;
      if (decoder_fault.empty()) last_whole_ticks_ = ticks;
    }
    read_frame(text);
  }
  read_fault(line);
}

void DecoderLog::read_preamble(const Line& line) {
  std::string_view text = line.text;
  if (text == "Stream mapping:") decoding_ = true;
  if (container_.empty() && text.starts_with("Input #0, ") && skip_past(text, ", ")) {
    container_ = text.substr(0, text.find(", from"));
  }
  if (!decoding_ && text.starts_with("  Duration: ")) {
    int hours = 0;
    int minutes = 0;
    double seconds = 0;
    if (take(text, ":", hours) && take(text, ":", minutes) && take(text, ":", seconds)) {
      duration = 3600.0 * hours + 60.0 * minutes + seconds;
    }
  }
  if (decoding_ && codec.empty() && skip_past(text, " -> #0:0 (")) {
    codec = text.substr(0, text.find(' '));
  }
}

void DecoderLog::read_frame(std::string_view text) {
  const size_t times = text.find(" pts:");
  const size_t start = times == kNone ? kNone : text.rfind("n:", times);
  if (start == kNone) return;
  text.remove_prefix(start);
  LoggedFrame frame;
  if (!take(text, "n:", frame.number)) return;
  frame.after_decoder_fault = !decoder_fault.empty();
  if (int64_t ticks = 0; take(text, " pts:", ticks)) {
    frame.seconds = static_cast<double>(ticks) * time_base_;
    if (ticks <= last_whole_ticks_) frame.after_decoder_fault = false;
  }
  int wide = 0;
  int high = 0;
  if (!take(text, " sar:", wide) || !take(text, "/", high) ||
      !take(text, " s:", frame.size.width) || !take(text, "x", frame.size.height)) {
    return;
  }
  if (wide > 0 && high > 0) frame.pixel_aspect = static_cast<double>(wide) / high;
  frame.after_container_fault = !container_fault.empty();
  if (int is_key = 0; take(text, " iskey:", is_key) && is_key != 0) lacks_key_frame_ = false;
  frame.lacks_key_frame = lacks_key_frame_;
  frames.push_back(frame);
  had_frame_ = !lacks_key_frame_;
}

void DecoderLog::read_fault(const Line& line) {
  const std::string_view text = line.text;
  const auto note = [&](std::string& first) {
    if (first.empty()) first = text;
  };
  // These signs count at any level, since some are warnings, and since a line that lands within
  // another thread's has none. The input's description may have any words in it.
  const bool is_complaint = decoding_ || line.is_error() || line.level == "warning";
  const bool lacks_data =
      is_complaint &&
      has_any(text, {"partial file", "ended prematurely", "ends prematurely", "), dropping it",
                     "Truncating packet", "invalid as first", "exceeds containing"});
  if (lacks_data) note(container_fault);
  if ((decoding_ && has_any(text, {"concealing ", "corrupt decoded frame"})) ||
      (had_frame_ && has_any(text, {"undecodable NALU"}))) {
    return note(decoder_fault);
  }
  if (line.level == "warning" && text.starts_with("HTTP error")) return note(first_error);
  if (!line.is_error() || is_harmless(line.speaker, text)) return;

  note(first_error);
  if (text != "Conversion failed!") last_error = text;
  if (!had_frame_ && has_any(text, {"Could not find ref"})) lacks_key_frame_ = true;
  if (lacks_data || !decoding_ || (!had_frame_ && awaits_key_frame(text))) return;
  const bool from_container = line.speaker.starts_with("in#") || text.starts_with("file:") ||
                              text.starts_with("pipe:") ||
                              (line.speaker == container_ && container_ != codec) ||
                              has_any(line.speaker, {"mov,", "matroska", "http", "tcp", "tls"});
  note(from_container ? container_fault : decoder_fault);
}

}  // namespace boxcar
