#include "server/http/query.h"

#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <optional>

#include "server/base/parsing.h"

namespace boxcar {
namespace {

std::string decode_value(std::string_view text) {
  std::string spaced(text);
  std::replace(spaced.begin(), spaced.end(), '+', ' ');
  return percent_decode(spaced);
}

struct QueryParameter {
  std::string name;
  std::string value;
  std::string_view encoded;  ///< The value as it came.
};

std::vector<QueryParameter> split_query(std::string_view query) {
  std::vector<QueryParameter> parameters;
  for (const std::string_view text : split_all(query, '&')) {
    if (text.empty()) continue;
    const size_t equals = std::min(text.find('='), text.size());
    QueryParameter& parameter = parameters.emplace_back();
    parameter.name = decode_value(text.substr(0, equals));
    parameter.encoded = text.substr(std::min(equals + 1, text.size()));
    parameter.value = decode_value(parameter.encoded);
  }
  return parameters;
}

template <class Number>
Number to_number(std::string_view name, const std::string& text) {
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
  if (text.find('%') == std::string_view::npos) return std::string(text);
  int size = 0;
  const std::unique_ptr<char, void (*)(void*)> decoded(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size), curl_free);
  if (!decoded) throw std::bad_alloc();
  // libcurl leaves a malformed escape as it is, and a sound one loses two bytes.
  require(size == std::ssize(text) - 2 * std::ranges::count(text, '%'),
          "the URL has a malformed escape in ", quote(text), ". Write a percent sign as %25");
  return {decoded.get(), static_cast<size_t>(size)};
}

std::string find_in_query(std::string_view query, std::string_view name) {
  for (const QueryParameter& parameter : split_query(query)) {
    if (parameter.name == name) return parameter.value;
  }
  return "";
}

void DetectParameters::add_query(std::string_view query) {
  for (const QueryParameter& parameter : split_query(query))
    add(parameter.name, parameter.encoded, decode_value);
}

void DetectParameters::add(std::string_view name, std::string_view text,
                           RequestOption::Unescape unescape) {
  if (const RequestOption* option = find_request_option(name))
    return with_context(name, [&] { option->parse(text, request_.options, unescape); });

  const std::string value = unescape != nullptr ? unescape(text) : std::string(text);
  if (name == "id") {
    request_.id = value;
  } else if (name == "timeout") {
    const Seconds timeout(to_number<double>(name, value));
    require(timeout.count() > 0, "timeout must be above 0 seconds, and is ", quote(value));
    request_.deadline = after(steady_now(), timeout);
  } else if (name == "width") {
    width_ = to_number<int64_t>(name, value);
  } else if (name == "height") {
    height_ = to_number<int64_t>(name, value);
  } else if (name == "pixel_format") {
    format_ = to_pixel_format(value);
  } else {
    fail(Code::kInvalidArgument, "there is no parameter ", quote(name), ". There are ",
         join(request_option_names(RequestOption::Scope::kImages)), ", id, timeout, ",
         join(request_option_names(RequestOption::Scope::kAnyModel)),
         ", and for raw pixels, pixel_format, width and height");
  }
}

Request DetectParameters::request() const {
  Request request = request_;
  if (width_ && height_ && format_) {
    request.pixels = {*width_, *height_, *format_};
  } else {
    require(!width_ && !height_ && !format_,
            "raw pixels need all of pixel_format, width and height");
  }
  return request;
}

WatchOptions parse_watch_query(std::string_view query) {
  WatchOptions options;
  for (const QueryParameter& parameter : split_query(query)) {
    const std::string& name = parameter.name;
    require(name == "track" || name == "pictures", "there is no parameter ", quote(name),
            ". There are track and pictures");
    bool& option = name == "track" ? options.track : options.pictures;
    option = with_context(name, [&] { return parse_switch(parameter.value); });
  }
  return options;
}

}  // namespace boxcar
