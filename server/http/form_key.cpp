#include "server/http/form_key.h"

#include "engine/base/error_of.h"
#include "server/http/multipart.h"
#include "server/http/query.h"

namespace boxcar {
namespace {

/// No header could carry a longer key, and a URL-encoded form holds nothing else that is long.
constexpr size_t kMostBytes = size_t{16} << 10U;

std::string_view find_part(std::string_view content_type, std::string_view body) {
  FormReader form(content_type, body);
  while (const std::optional<FormPart> part = form.next()) {
    if (part->name == kKeyField) return part->content;
  }
  return {};
}

}  // namespace

std::string key_in_form(std::string_view content_type, std::string_view body) {
  std::string key;
  // Someone who has no key is told only that.
  error_of([&] {
    const std::string type = media_type(content_type);
    if (type == "multipart/form-data") {
      key = find_part(content_type, body).substr(0, kMostBytes);
    } else if (type == "application/x-www-form-urlencoded") {
      key = find_in_query(body.substr(0, kMostBytes), kKeyField);
    }
  });
  return key;
}

}  // namespace boxcar
