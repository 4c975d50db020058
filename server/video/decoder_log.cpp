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
    if (read_frame(text)) return;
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

bool DecoderLog::read_frame(std::string_view text) {
  const size_t times = text.find(" pts:");
  const size_t start = times == kNone ? kNone : text.rfind("n:", times);
  if (start == kNone) return false;
  text.remove_prefix(start);
  LoggedFrame frame;
  if (!take(text, "n:", frame.number)) return false;
  if (int64_t ticks = 0; take(text, " pts:", ticks)) {
    frame.seconds = static_cast<double>(ticks) * time_base_;
  }
  int wide = 0;
  int high = 0;
  if (!take(text, " sar:", wide) || !take(text, "/", high) ||
      !take(text, " s:", frame.size.width) || !take(text, "x", frame.size.height)) {
    return false;
  }
  if (wide > 0 && high > 0) frame.pixel_aspect = static_cast<double>(wide) / high;
  frame.after_decoder_fault = !decoder_fault.empty();
  frame.after_container_fault = !container_fault.empty();
  frames.push_back(frame);
  had_frame_ = true;
  return true;
}

void DecoderLog::read_fault(const Line& line) {
  const std::string_view text = line.text;
  const auto note = [&](std::string& first) {
    if (first.empty()) first = text;
  };
  if (line.level == "warning" && text.starts_with("Packet corrupt") && container_ != "mpegts" &&
      line.speaker != "mpegts") {
    return note(container_fault);
  }
  if (decoding_ && !line.level.empty() &&
      (text.starts_with("concealing ") || has_any(text, {"corrupt decoded frame"}))) {
    return note(decoder_fault);
  }
  // Many sound videos draw these complaints, which are about other things than the pixels.
  if (!line.is_error() || line.speaker == "rawvideo" ||
      has_any(text, {"SEI", "APP fields", "mmco: unref short", "monotonically", "EOI missing",
                     "number of reference frames", "co located POCs",
                     "missing picture in access unit"})) {
    return;
  }
  note(first_error);
  if (text != "Conversion failed!") last_error = text;

  if (has_any(text, {"partial file", "ended prematurely", "Truncating packet", "invalid as first",
                     "exceeds containing"})) {
    return note(container_fault);
  }
  // A recording may start between key frames, and the decoder complains until it has one.
  if (!decoding_ ||
      (!had_frame_ && has_any(text, {"non-existing PPS", "PPS id out of range",
                                     "decode_slice_header", "no frame!", "Could not find ref",
                                     "Invalid data found", "Invalid frame dimensions", "NALU"}))) {
    return;
  }
  const bool from_container = line.speaker.starts_with("in#") || text.starts_with("file:") ||
                              text.starts_with("pipe:") ||
                              (line.speaker == container_ && container_ != codec) ||
                              has_any(line.speaker, {"mov,", "matroska", "http", "tcp", "tls"});
  note(from_container ? container_fault : decoder_fault);
}

}  // namespace boxcar
