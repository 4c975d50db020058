#pragma once

#include "server/pipeline/request.h"

namespace boxcar {

/// "ok", or the error's code as metrics and logs spell it.
const char* status_label(const std::optional<Error>& error);
const char* status_label(Code code);

/// One line, which never waits.
void log_request(const Reply& reply);

}  // namespace boxcar
