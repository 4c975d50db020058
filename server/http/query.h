#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/cameras/cameras.h"
#include "server/pipeline/request.h"

namespace boxcar {

/// Undoes a URL's %XX escapes, and fails on a malformed one.
std::string percent_decode(std::string_view text);

/// The value of one parameter in `query`, the part of a URL after its "?", or "" if it has none.
std::string find_in_query(std::string_view query, std::string_view name);

/// Gathers what a request for one image asks for, from its URL and then from its form or its JSON.
/// Adding a parameter that is unknown or wrong fails.
class DetectParameters {
 public:
  void add_query(std::string_view query);
  /// With `unescape`, `text` is still escaped, so that a list's item may have a comma.
  void add(std::string_view name, std::string_view text,
           RequestOption::Unescape unescape = nullptr);
  RequestOptions& options() { return request_.options; }

  /// A request that lacks only its model and its image. Fails if raw pixels are half described.
  Request request() const;

 private:
  Request request_;
  std::optional<int64_t> width_;
  std::optional<int64_t> height_;
  std::optional<PixelFormat> format_;
};

/// For a camera's events. Fails on a parameter that is unknown or wrong.
WatchOptions parse_watch_query(std::string_view query);

}  // namespace boxcar
