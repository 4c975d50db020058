#pragma once

#include <stdexcept>
#include <string>

#include "engine/base/text.h"

namespace boxcar {

enum class Code {
  kInvalidArgument,    ///< The input is wrong, and sending it again will not help.
  kNotFound,           ///< No such model or file.
  kTooLarge,           ///< Past a limit on bytes, pixels or memory, however idle the server is.
  kResourceExhausted,  ///< No room now; there may be later.
  kDeadlineExceeded,
  kCancelled,
  kUnavailable,       ///< Starting, stopping, or a remote host did not answer.
  kUnsupported,       ///< Valid, but not something that Boxcar does.
  kUnauthenticated,   ///< No API key, or a wrong one.
  kPermissionDenied,  ///< The caller, or anyone, may not do this.
  kDropped,           ///< A newer frame of the same stream took its place.
  kInternal,          ///< Our own bug.
};

/// The one error type. Its message names the cause and, where there is one, the cure.
class Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  Code code() const { return code_; }

 private:
  Code code_;
};

template <class... Parts>
[[noreturn]] void fail(Code code, const Parts&... parts) {
  throw Error(code, cat(parts...));
}

/// Fails with kInvalidArgument unless `holds`.
template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) fail(Code::kInvalidArgument, parts...);
}

/// Runs `work`, and puts "context: " before the message of any Error that leaves it.
template <class Work>
decltype(auto) with_context(std::string_view context, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.code(), context, ": ", error.what());
  }
}

}  // namespace boxcar
