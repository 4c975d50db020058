#include "server/http/upload_limits.h"

#include <algorithm>
#include <utility>

namespace boxcar {
namespace {

/// All bodies together may hold this many of the largest, and at least this much.
constexpr size_t kLargestBodiesBuffered = 4;
constexpr size_t kLeastBufferedBytes = size_t{64} << 20U;

/// A key this near the start of a form is checked as soon as it has come.
constexpr size_t kEarlyKeyBytes = size_t{4} << 10U;
/// Other forms have it after the image. This is room for a 4K camera's JPEG, and for a few at once.
constexpr size_t kLargestKeylessBody = size_t{8} << 20U;
constexpr size_t kMostKeylessBytes = size_t{32} << 20U;

}  // namespace

void UploadLimits::check(Pending& request, std::string_view body, size_t whole) {
  if (whole > request.max_body) {
    fail(Code::kTooLarge, "the body is larger than the limit of ", format_bytes(request.max_body),
         ". ", request.cure);
  }
  if (request.shows_key && body.size() >= kEarlyKeyBytes && !std::exchange(looked_for_key_, true) &&
      request.shows_key(body.substr(0, kEarlyKeyBytes))) {
    request.shows_key = nullptr;
    share_.reset();
  }
  if (!share_) {
    share_ = std::make_shared<BufferShare>(request.shows_key ? environment_.keyless_bytes
                                                             : environment_.buffered_bytes);
  }
  share_->resize(body.size());
  if (request.shows_key) {
    if (looked_for_key_) check_keyless(whole);
    return;
  }
  const size_t buffered = *environment_.buffered_bytes;
  if (request.is_upload && buffered > kLeastBufferedBytes &&
      buffered / kLargestBodiesBuffered >
          std::max(request.max_body, environment_.router.max_image_bytes())) {
    fail(Code::kResourceExhausted, "too many uploads are under way. Try again");
  }
}

void UploadLimits::check_keyless(size_t whole) const {
  constexpr const char* kCure =
      "the field api_key before the image, or the header 'Authorization: Bearer KEY'";
  if (whole > kLargestKeylessBody) {
    fail(Code::kUnauthenticated, "this server needs an API key, and a form of over ",
         format_bytes(kLargestKeylessBody), " must show it first. Send ", kCure);
  }
  if (*environment_.keyless_bytes > kMostKeylessBytes) {
    fail(Code::kResourceExhausted,
         "too many uploads have yet to show their API key. Try again, or send ", kCure);
  }
}

std::shared_ptr<BufferShare> UploadLimits::take_share() {
  looked_for_key_ = false;
  return std::exchange(share_, nullptr);
}

}  // namespace boxcar
