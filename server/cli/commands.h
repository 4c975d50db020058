#pragma once

#include "server/cli/command_line.h"

namespace boxcar {

Command serve_command();
Command detect_command();
Command inspect_command();
Command bench_command();
Command run_command();
Command stages_command();
Command eval_command();
Command quantize_command();
Command health_command();
/// `commands` must outlive it, and may come to hold it.
Command generate_command(const std::vector<Command>& commands);

}  // namespace boxcar
