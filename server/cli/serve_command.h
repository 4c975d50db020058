#pragma once

#include "server/cli/command_line.h"

namespace boxcar {

Command serve_command();

}  // namespace boxcar
