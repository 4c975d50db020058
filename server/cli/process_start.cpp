#include "server/cli/process_start.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <initializer_list>

#include "server/cli/camera_flags.h"

namespace boxcar {
namespace {

/// The CPUs that the process was given. One set holds 1,024.
cpu_set_t given_cpus[8];

void note_given_cpus(int, char**, char**) { sched_getaffinity(0, sizeof(given_cpus), given_cpus); }

// The loader calls this before any library's constructor, and so before libgomp narrows the set.
[[gnu::used,
  gnu::section(".preinit_array")]] void (*const kBeforeLibraries)(int, char**,
                                                                  char**) = note_given_cpus;

/// Whether there was any. The scheduler places the threads itself.
bool undo_binding() {
  bool bound = false;
  for (const char* name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"}) {
    if (std::getenv(name) != nullptr && unsetenv(name) == 0) bound = true;
  }
  if (bound) sched_setaffinity(0, sizeof(given_cpus), given_cpus);
  return bound;
}

/// To tens of microseconds. False if the user has chosen.
bool shorten_spins() {
  return std::getenv("GOMP_SPINCOUNT") == nullptr && std::getenv("OMP_WAIT_POLICY") == nullptr &&
         setenv("GOMP_SPINCOUNT", "3000", 1) == 0;
}

[[noreturn]] void act_as_init(pid_t child, const sigset_t& signals) {
  while (true) {
    siginfo_t received{};
    const int number = sigwaitinfo(&signals, &received);
    // A terminal signals the child as well, for which a second Ctrl-C means "at once".
    const bool from_terminal = received.si_code == SI_KERNEL && number != SIGHUP;
    if (number > 0 && number != SIGCHLD && !from_terminal) kill(child, number);
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == child) _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    }
  }
}

}  // namespace

void restart_with_own_openmp_settings(char** argv) {
  const bool was_bound = undo_binding();
  if (!shorten_spins() && !was_bound) return;
  // Started as "ld.so boxcar", it would lose the loader's flags.
  if (getauxval(AT_BASE) == 0) return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the path's address as a number.
  const auto* path = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  if (path != nullptr) execv(path, argv);
}

void stay_as_init_if_first_process() {
  if (getpid() != 1) return;
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the child's status would be lost.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &before);
  if (const pid_t child = fork(); child > 0) {
    hide_camera_urls();
    act_as_init(child, all);
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace boxcar
