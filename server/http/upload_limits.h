#pragma once

#include <memory>
#include <string_view>

#include "server/http/connection.h"

namespace boxcar {

/// Keeps a connection's arriving body within its route's limit and the server's buffers. For the
/// server's thread only.
class UploadLimits {
 public:
  explicit UploadLimits(const ConnectionEnvironment& environment) : environment_(environment) {}

  /// Counts `body`, which is what has come of at least `whole` bytes, and fails if no more of it
  /// should be read. It clears the request's `shows_key` once that has found one.
  void check(Pending& request, std::string_view body, size_t whole);

  /// Hands the count over with a finished body, and is ready for the next.
  std::shared_ptr<BufferShare> take_share();
  void reset() { take_share(); }

 private:
  void check_keyless(size_t whole) const;

  const ConnectionEnvironment& environment_;
  std::shared_ptr<BufferShare> share_;
  bool looked_for_key_ = false;
};

}  // namespace boxcar
