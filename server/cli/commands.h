#pragma once

#include "server/cli/command_line.h"

namespace boxcar {

Command detect_command();
Command inspect_command();
Command bench_command();
Command run_command();
Command stages_command();
Command eval_command();
Command quantize_command();

}  // namespace boxcar
