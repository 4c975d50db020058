#include "server/cli/command_line.h"

int main(int argc, char** argv) {
  // In the order that --help lists them.
  const std::vector<boxcar::Command> commands = {};
  return boxcar::run_command_line(commands, argc, argv);
}
