#pragma once

#include <new>
#include <optional>

#include "engine/base/error.h"

namespace boxcar {

/// Runs `work`, and returns whatever it throws as an Error.
template <class Work>
std::optional<Error> error_of(const Work& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error(Code::kResourceExhausted, "out of memory; retry later, or lower --max-memory");
  } catch (const std::exception& error) {
    return Error(Code::kInternal, error.what());
  }
}

}  // namespace boxcar
