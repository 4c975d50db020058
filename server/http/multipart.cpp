#include "server/http/multipart.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "engine/base/ascii.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

constexpr std::string_view kLineEnd = "\r\n";
constexpr std::string_view kBlanks = " \t";
constexpr size_t kLongestBoundary = 70;  // RFC 2046.
constexpr size_t kNowhere = std::string_view::npos;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

/// Removes and returns what `text` has before `mark`, or all of it. The mark is dropped.
std::string_view take_until(std::string_view& text, std::string_view mark) {
  const std::string_view taken = text.substr(0, text.find(mark));
  text.remove_prefix(std::min(taken.size() + mark.size(), text.size()));
  return taken;
}

/// Likewise, for the text between the quotation mark that it starts with and the closing one.
std::string_view take_quoted(std::string_view& text) {
  const size_t last = text.rfind('"');
  require(last != 0, "a header of the form has a quotation mark that is not closed");
  size_t end = 1;
  // Some clients escape with a backslash. Browsers do not, and a file's name may end with one.
  while (end < last && text[end] != '"') end += text[end] == '\\' && end + 1 < last ? 2 : 1;
  const std::string_view taken = text.substr(1, end - 1);
  text.remove_prefix(end + 1);
  require(trimmed(take_until(text, ";")).empty(),
          "a header of the form has text after a closing quotation mark");
  return taken;
}

/// Of a header such as `form-data; name="image"`, by their names in lower case.
std::map<std::string, std::string_view> parameters_of(std::string_view header) {
  std::map<std::string, std::string_view> parameters;
  take_until(header, ";");
  for (header = trimmed(header); !header.empty(); header = trimmed(header)) {
    require(header.find('=') < header.find(';'),
            "a header of the form has a parameter that is not NAME=VALUE");
    std::string name = lower_case(trimmed(take_until(header, "=")));
    header = trimmed(header);
    const std::string_view value =
        header.starts_with('"') ? take_quoted(header) : trimmed(take_until(header, ";"));
    require(parameters.emplace(std::move(name), value).second,
            "a header of the form has the same parameter twice");
  }
  return parameters;
}

FormPart read_headers(std::string_view headers) {
  std::optional<std::string_view> disposition;
  while (!headers.empty()) {
    std::string_view line = take_until(headers, kLineEnd);
    require(line.find(':') != kNowhere && line.find_first_of(kLineEnd) == kNowhere,
            "a part of the form has a header that is not NAME: VALUE on a line of its own");
    const std::string name = lower_case(take_until(line, ":"));
    if (name == "content-disposition") {
      require(!disposition, "a part of the form has two Content-Disposition headers");
      disposition = line;
    } else if (name == "content-transfer-encoding") {
      const std::string encoding = media_type(line);
      if (encoding == "binary" || encoding == "8bit" || encoding == "7bit") continue;
      fail(Code::kUnsupported,
           "send the form's parts as they are, without a Content-Transfer-Encoding");
    }
  }
  const std::string_view header = disposition.value_or("");
  const auto parameters = parameters_of(header);
  const auto name = parameters.find("name");
  require(media_type(header) == "form-data" && name != parameters.end(),
          "each part of the form needs the header 'Content-Disposition: form-data; name=NAME'");
  return {.name = name->second,
          .has_filename = parameters.contains("filename") || parameters.contains("filename*")};
}

}  // namespace

std::string media_type(std::string_view content_type) {
  return lower_case(trimmed(take_until(content_type, ";")));
}

FormReader::FormReader(std::string_view content_type, std::string_view body) : rest_(body) {
  const std::string_view boundary = parameters_of(content_type)["boundary"];
  require(!boundary.empty() && boundary.size() <= kLongestBoundary,
          "a form's Content-Type needs a boundary of 1 to ", kLongestBoundary,
          " characters. Leave that header to your HTTP library, which adds one");
  delimiter_ = cat(kLineEnd, "--", boundary);
}

std::string_view FormReader::take_until_boundary() {
  const void* found =
      rest_.empty() ? nullptr
                    : memmem(rest_.data(), rest_.size(), delimiter_.data(), delimiter_.size());
  require(found != nullptr,
          "the form is cut off, or its boundary is not the one in its Content-Type");
  const std::string_view taken(rest_.data(), static_cast<const char*>(found));
  rest_.remove_prefix(taken.size() + delimiter_.size());
  return taken;
}

std::optional<FormPart> FormReader::next() {
  if (!std::exchange(started_, true)) {
    const std::string_view first = std::string_view(delimiter_).substr(kLineEnd.size());
    if (rest_.starts_with(first)) {
      rest_.remove_prefix(first.size());
    } else {
      take_until_boundary();  // The standard allows a preamble, which means nothing.
    }
  }
  if (rest_.starts_with("--")) return std::nullopt;
  require(++parts_ <= kMostParts, "the form has over ", kMostParts,
          " parts. Send one image and its options");

  const size_t end = rest_.substr(0, kMostHeaderBytes).find("\r\n\r\n");
  require(end != kNowhere, "the form is cut off, or a part's headers do not end within ",
          format_bytes(kMostHeaderBytes), ". Its lines must end with CR LF");
  std::string_view headers = rest_.substr(0, end);
  require(trimmed(take_until(headers, kLineEnd)).empty(),
          "the form has text after a boundary, on the same line");
  FormPart part = read_headers(headers);
  rest_.remove_prefix(end + 2 * kLineEnd.size());
  part.content = take_until_boundary();
  return part;
}

}  // namespace boxcar
