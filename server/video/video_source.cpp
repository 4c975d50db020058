#include "server/video/video_source.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "server/base/parsing.h"

namespace boxcar {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr unsigned kV4l2Major = 81;
/// FFmpeg cuts longer ones short.
constexpr size_t kLongestUrl = 4000;
/// Hiding a shorter word wherever it occurs would only show what it is.
constexpr size_t kShortestHidden = 4;

constexpr std::array kSchemes = {"rtsp", "rtsps", "http", "https", "rtmp", "rtmps"};
/// These hold recordings. A URL that ends in one of the others may well be a camera's.
constexpr std::array kRecordings = {".mp4", ".m4v",  ".mov", ".mkv", ".webm", ".avi",  ".wmv",
                                    ".mpg", ".mpeg", ".3gp", ".ogv", ".mts",  ".m2ts", ".mxf"};
constexpr std::array kOtherVideos = {".ts",   ".flv", ".mjpeg", ".mjpg", ".h264", ".264",
                                     ".h265", ".265", ".hevc",  ".y4m",  ".ivf",  ".nut",
                                     ".asf",  ".vob", ".dv",    ".dav"};

template <class Endings>
bool ends_with_any(std::string_view name, const Endings& endings) {
  const std::string lower = lower_case(name);
  return std::ranges::any_of(endings, [&](const char* end) { return lower.ends_with(end); });
}

bool is_hex_digit(char letter) { return std::isxdigit(static_cast<unsigned char>(letter)) != 0; }

/// Escapes `also`, and whatever is not visible ASCII. An escape that is there already stays.
std::string escape(std::string_view text, std::string_view also = {}) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool is_escape = byte == '%' && i + 2 < text.size() && is_hex_digit(text[i + 1]) &&
                           is_hex_digit(text[i + 2]);
    if (byte > ' ' && byte <= '~' && (is_escape || also.find(text[i]) == kNone)) {
      escaped += text[i];
    } else {
      escaped += {'%', kDigits[byte >> 4U], kDigits[byte & 15U]};
    }
  }
  return escaped;
}

}  // namespace

bool is_url(std::string_view source) {
  const size_t end = source.find("://");
  return end != kNone && end > 0 && std::ranges::all_of(source.substr(0, end), [](char letter) {
           return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '+';
         });
}

bool is_camera_device(const std::string& source) {
  struct stat status {};
  if (stat(source.c_str(), &status) != 0) {
    return source.starts_with("/dev/video") || source.starts_with("/dev/v4l/");
  }
  return S_ISCHR(status.st_mode) && major(status.st_rdev) == kV4l2Major;
}

bool has_video_extension(std::string_view name) {
  return ends_with_any(name, kRecordings) || ends_with_any(name, kOtherVideos);
}

bool is_live(const std::string& source) {
  if (!is_url(source)) return is_camera_device(source);
  const StreamUrl url(source);
  return !url.scheme().starts_with("http") ||
         !ends_with_any(source.substr(0, source.find_first_of("?#")), kRecordings);
}

StreamUrl::StreamUrl(std::string_view text) {
  const size_t start = text.find("://");
  require(start != kNone, "expected a URL, such as rtsp://HOST/PATH");
  scheme_ = lower_case(text.substr(0, start));
  text.remove_prefix(start + 3);
  const std::string_view authority = text.substr(0, text.find_first_of("/?#"));
  const std::string_view rest = text.substr(authority.size());
  const size_t at = authority.rfind('@');
  const std::string host = escape(at == kNone ? authority : authority.substr(at + 1));
  has_host_ = !host.empty();
  ambiguous_ = rest.find('@') != kNone && authority.find_first_of(":@") != kNone;

  std::string user;
  if (at != kNone) {
    const std::string_view given = authority.substr(0, at);
    user = escape(given, "@%'\"\\[]") + '@';
    secrets_ = {user, std::string(given.substr(given.find(':') + 1))};
  }
  const std::string path = escape(rest);
  size_t open = path.find_first_of("?#;=");
  if (open != kNone) {
    if (path[open] == '=') open = path.rfind('/', open) + 1;
    secrets_.push_back(path.substr(open));
    for (const std::string_view pair : split_all(std::string_view(path).substr(open), '&')) {
      secrets_.emplace_back(pair.substr(pair.find('=') + 1));
    }
  }
  escaped_ = cat(scheme_, "://", user, host, path);
  shown_ = cat(scheme_, "://", ambiguous_ ? "..." : host + path.substr(0, open));
}

void StreamUrl::check() const {
  if (std::ranges::count(kSchemes, scheme_) == 0) {
    fail(Code::kUnsupported, "a stream's URL starts with one of ", join(kSchemes), "; got ",
         quote(scheme_));
  }
  require(!ambiguous_,
          "it is unclear where the URL's password ends; within it write / as %2F, ? as %3F and # "
          "as %23, and after the host write @ as %40");
  require(has_host_, "the URL names no host");
  require(escaped_.size() <= kLongestUrl, "the URL is longer than ", kLongestUrl, " bytes");
}

std::string StreamUrl::scrub(std::string line) const {
  // An escaped URL has no space, so each is one word, even where FFmpeg has changed or cut it.
  for (size_t at = 0; (at = line.find("://", at)) != kNone;) {
    const size_t start = line.rfind(' ', at) + 1;
    line.replace(start, line.find(' ', at) - start, shown_);
    at = start + shown_.size();
  }
  constexpr std::string_view kHidden = "***";
  for (const std::string& secret : secrets_) {
    if (secret.size() < kShortestHidden) continue;
    for (size_t at = 0; (at = line.find(secret, at)) != kNone; at += kHidden.size()) {
      line.replace(at, secret.size(), kHidden);
    }
  }
  return line;
}

}  // namespace boxcar
