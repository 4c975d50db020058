#include <algorithm>
#include <string_view>

#include "server/http/multipart.h"
#include "tests/fuzz/fuzzing.h"

/// The first line is the Content-Type, and the rest is the body.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view content_type = input.substr(0, input.find('\n'));
  const std::string_view body = input.substr(std::min(content_type.size() + 1, size));
  return boxcar::reads_or_refuses([&] {
    boxcar::FormReader form(content_type, body);
    while (const auto part = form.next()) {
      // The server cuts the image out of the body by these addresses.
      if (part->content.begin() < body.begin() || part->content.end() > body.end()) std::abort();
    }
  });
}
