#pragma once

#include "server/cli/command_line.h"

namespace boxcar {

/// The process behind Python's `boxcar.load`. It is not for people, so --help does not list it.
Command embedded_command();

}  // namespace boxcar
