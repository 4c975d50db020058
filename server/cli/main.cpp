#include "server/cli/commands.h"
#include "server/cli/embedded/embedded_command.h"
#include "server/cli/process_start.h"

int main(int argc, char** argv) {
  using namespace boxcar;
  restart_with_own_openmp_settings(argv);
  stay_as_init_if_first_process();
  if (const Command hidden = embedded_command(); argc > 1 && hidden.name == argv[1]) {
    return run_command_line({hidden}, argc, argv);
  }
  // In the order that --help lists them.
  std::vector<Command> commands = {serve_command(), detect_command(), inspect_command(),
                                   bench_command(), eval_command(),   quantize_command(),
                                   run_command(),   stages_command(), health_command()};
  commands.push_back(generate_command(commands));
  return run_command_line(commands, argc, argv);
}
