#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace boxcar {

/// A Content-Type without its parameters, in lower case.
std::string media_type(std::string_view content_type);

/// One field or file of a form. Its views are of the body.
struct FormPart {
  std::string_view name;
  std::string_view content;
  bool has_filename = false;
};

/// Reads a multipart/form-data body (RFC 7578) one part at a time, and copies none of it. No error
/// quotes the body, which may hold an API key.
class FormReader {
 public:
  static constexpr int kMostParts = 64;
  static constexpr size_t kMostHeaderBytes = size_t{4} << 10U;

  /// Fails unless `content_type` has a sound boundary. `body` must outlive the reader.
  FormReader(std::string_view content_type, std::string_view body);

  /// Nothing after the last part. Fails if the next one is malformed or cut off, so the parts
  /// before it can be read from a body that is still arriving.
  std::optional<FormPart> next();

 private:
  /// What comes before the next boundary, which it steps over.
  std::string_view take_until_boundary();

  std::string delimiter_;  ///< A line's end, two hyphens and the boundary.
  std::string_view rest_;
  bool started_ = false;
  int parts_ = 0;
};

}  // namespace boxcar
