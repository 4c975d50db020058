#pragma once

#include <gmock/gmock.h>

#include <string>

#include "engine/base/error.h"

namespace boxcar {

/// Matches a callable that throws an Error whose message contains `text`.
inline auto FailsWith(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text));
}

}  // namespace boxcar
