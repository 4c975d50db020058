#include "server/cli/commands.h"
#include "server/cli/serve_command.h"

int main(int argc, char** argv) {
  using namespace boxcar;
  // In the order that --help lists them.
  return run_command_line(
      {serve_command(), detect_command(), inspect_command(), bench_command(), eval_command()}, argc,
      argv);
}
