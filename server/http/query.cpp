#include "server/http/query.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

#include "server/base/parsing.h"

namespace boxcar {
namespace {

/// The pieces that are not empty.
std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces = split_all(text, separator);
  std::erase(pieces, "");
  return pieces;
}

std::string decode_value(std::string_view text) {
  std::string spaced(text);
  std::replace(spaced.begin(), spaced.end(), '+', ' ');
  return percent_decode(spaced);
}

template <class Number>
Number to_number(const std::string& name, const std::string& text) {
  Number number{};
  const char* const end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number);
  require(result.ec == std::errc() && result.ptr == end, name, " must be ",
          std::is_integral_v<Number> ? "a whole number" : "a number", ", and is ", quote(text));
  return number;
}

PixelFormat to_pixel_format(const std::string& text) {
  if (text == "rgb") return PixelFormat::kRgb;
  if (text == "bgr") return PixelFormat::kBgr;
  require(text == "gray", "pixel_format must be rgb, bgr or gray, and is ", quote(text));
  return PixelFormat::kGray;
}

}  // namespace

std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      decoded += text[at];
      continue;
    }
    const char* const digits = text.data() + at + 1;
    unsigned char byte = 0;
    require(at + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2,
            "the URL has a malformed escape in ", quote(text), ". Write a percent sign as %25");
    decoded += static_cast<char>(byte);
    at += 2;
  }
  return decoded;
}

Request parse_detect_query(std::string_view query) {
  Request request;
  std::optional<int64_t> width;
  std::optional<int64_t> height;
  std::optional<PixelFormat> format;
  for (const std::string_view parameter : split(query, '&')) {
    const size_t equals = std::min(parameter.find('='), parameter.size());
    const std::string name = decode_value(parameter.substr(0, equals));
    const std::string_view encoded = parameter.substr(std::min(equals + 1, parameter.size()));
    const std::string value = decode_value(encoded);

    if (name == "threshold") {
      request.threshold = to_number<float>(name, value);
    } else if (name == "max_detections") {
      request.max_detections = to_number<int64_t>(name, value);
    } else if (name == "labels") {
      // Split first, so that %2C is a comma inside a label.
      for (const auto label : split(encoded, ',')) request.labels.push_back(decode_value(label));
    } else if (name == "id") {
      request.id = value;
    } else if (name == "timeout") {
      const Seconds timeout(to_number<double>(name, value));
      require(timeout.count() > 0, "timeout must be above 0 seconds, and is ", quote(value));
      request.deadline = after(steady_now(), timeout);
    } else if (name == "priority") {
      request.priority = to_number<uint64_t>(name, value);
    } else if (name == "width") {
      width = to_number<int64_t>(name, value);
    } else if (name == "height") {
      height = to_number<int64_t>(name, value);
    } else if (name == "pixel_format") {
      format = to_pixel_format(value);
    } else {
      fail(Code::kInvalidArgument, "there is no parameter ", quote(name),
           ". There are threshold, max_detections, labels, id, timeout, priority, and for raw "
           "pixels, ",
           "pixel_format, width and height");
    }
  }
  if (width || height || format) {
    require(width && height && format, "raw pixels need all of pixel_format, width and height");
    request.pixels = {*width, *height, *format};
  }
  return request;
}

}  // namespace boxcar
