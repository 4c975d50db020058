#include "server/cameras/without_url.h"

#include <algorithm>
#include <string_view>

#include "engine/base/text.h"
#include "server/video/video_reader.h"

namespace boxcar {
namespace {

constexpr std::string_view kStandIn = "the camera";

void replace_all(std::string& text, const std::string& part, std::string_view with) {
  if (part.empty()) return;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += with.size()) {
    text.replace(at, part.size(), with);
  }
}

/// Such as the tcp://HOST:PORT that a decoder makes of the one that it was given.
void replace_urls(std::string& text) {
  for (size_t at = 0; (at = text.find("://")) != std::string::npos;) {
    const size_t start = text.find_last_of(' ', at) + 1;  // npos + 1 is 0.
    size_t end = std::min(text.find(' ', at), text.size());
    if (std::string_view(":;,'").find(text[end - 1]) != std::string_view::npos) --end;
    text.replace(start, end - start, kStandIn);
  }
}

}  // namespace

std::string without_url(std::string message, const std::string& url) {
  const std::string shown = without_secrets(url);
  for (const std::string& form : {quote(url), url, quote(shown), shown}) {
    if (message.starts_with(form + ": ")) message.erase(0, form.size() + 2);
    replace_all(message, form, kStandIn);
  }
  replace_urls(message);
  if (const size_t scheme = shown.find("://"); scheme != std::string::npos) {
    const size_t start = scheme + 3;
    const std::string host = shown.substr(start, shown.find_first_of(":/", start) - start);
    replace_all(message, "hostname " + host, "its host's name");
  }
  return valid_utf8(message);
}

}  // namespace boxcar
