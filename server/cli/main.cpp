#include <sys/auxv.h>
#include <unistd.h>

#include <cstdlib>

#include "server/cli/commands.h"

namespace {

/// By default, an OpenMP thread spins for milliseconds at each barrier. Where cores are shared, it
/// then holds the CPU that the thread it waits for needs, and an image takes many times as long.
/// libgomp reads its setting only before main(), so the program starts itself again with a spin of
/// tens of microseconds. If that fails, it goes on as it is.
void restart_with_short_spins(char** argv) {
  if (std::getenv("GOMP_SPINCOUNT") != nullptr || std::getenv("OMP_WAIT_POLICY") != nullptr) return;
  // Started as "ld.so boxcar", it would lose the loader's flags.
  if (getauxval(AT_BASE) == 0) return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the path's address as a number.
  const auto* path = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  if (path != nullptr && setenv("GOMP_SPINCOUNT", "3000", 1) == 0) execv(path, argv);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace boxcar;
  restart_with_short_spins(argv);
  // In the order that --help lists them.
  std::vector<Command> commands = {serve_command(), detect_command(), inspect_command(),
                                   bench_command(), eval_command(),   quantize_command(),
                                   run_command(),   stages_command(), health_command()};
  commands.push_back(generate_command(commands));
  return run_command_line(commands, argc, argv);
}
