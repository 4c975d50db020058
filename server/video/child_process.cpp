#include "server/video/child_process.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

#include "engine/base/error.h"

namespace boxcar {
namespace {

constexpr int kWidePipeBytes = 1 << 20;  // The most that Linux gives without privileges.
constexpr int kCannotRun = 127;

[[noreturn]] void fail_to(std::string_view action, int number) {
  fail(Code::kResourceExhausted, "cannot ", action, ": ", std::generic_category().message(number));
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

struct Launch {
  std::vector<char*> arguments;
  std::vector<char*> environment;
  std::array<int, 3> standard;
  pid_t parent = getpid();
  long most_descriptors = sysconf(_SC_OPEN_MAX);
};

/// It runs in the parent's memory, so it makes only system calls.
[[noreturn, gnu::noinline]] void become(const Launch& launch) {
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != launch.parent) _exit(kCannotRun);
  setpgid(0, 0);

  // Copies come first, since a source may itself be one of the three.
  std::array<int, 3> copies{};
  for (int i = 0; i < 3; ++i) {
    const int given = launch.standard[i];
    copies[i] = fcntl(given >= 0 ? given : open("/dev/null", O_RDWR), F_DUPFD, 3);
  }
  for (int i = 0; i < 3; ++i) {
    if (dup2(copies[i], i) < 0) _exit(kCannotRun);
  }
  if (syscall(SYS_close_range, 3, ~0U, 0) != 0) {
    for (int number = 3; number < launch.most_descriptors; ++number) close(number);
  }

  struct sigaction usual {};
  usual.sa_handler = SIG_DFL;
  for (int number = 1; number < NSIG; ++number) sigaction(number, &usual, nullptr);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execve(launch.arguments[0], launch.arguments.data(), launch.environment.data());
  _exit(kCannotRun);
}

/// The child's id, or minus errno. Unlike fork, vfork copies nothing of a large process.
[[gnu::noinline]] pid_t start(const Launch& launch) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  // The calling thread may have been bound to one core.
  std::array<cpu_set_t, 8> cpus{};
  if (sched_getaffinity(launch.parent, sizeof(cpus), cpus.data()) == 0) {
    sched_setaffinity(0, sizeof(cpus), cpus.data());
  }
  // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  const pid_t pid = vfork();  // NOLINT(bugprone-unsafe-functions): posix_spawn has no PDEATHSIG.
  if (pid == 0) become(launch);
  // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  return pid < 0 ? -errno : pid;
}

/// It leaves the child unreaped, so that no other process can take its id.
ChildProcess::Ending ending_of(pid_t pid) {
  siginfo_t ended{};
  if (waitid(P_PID, pid, &ended, WEXITED | WNOWAIT) != 0) return {};
  if (ended.si_code == CLD_EXITED) return {.status = ended.si_status};
  return {.signal = ended.si_status};
}

}  // namespace

void OwnedFd::close() {
  if (number_ >= 0) ::close(std::exchange(number_, -1));
}

Pipe::Pipe(bool wide) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_to("make a pipe", errno);
  from = OwnedFd(ends[0]);
  to = OwnedFd(ends[1]);
  if (wide) fcntl(ends[0], F_SETPIPE_SZ, kWidePipeBytes);
}

ChildProcess::ChildProcess(std::vector<std::string> arguments, std::vector<std::string> environment,
                           std::array<int, 3> standard) {
  // If our own parent left SIGCHLD ignored, the child's status would be lost.
  struct sigaction action {};
  if (sigaction(SIGCHLD, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
    std::signal(SIGCHLD, SIG_DFL);
  }
  Launch launch{pointers_to(arguments), pointers_to(environment), standard};
  std::promise<pid_t> started;
  std::future<pid_t> pid = started.get_future();
  std::promise<Ending> ended;
  ending_ = ended.get_future();
  try {
    parent_ =
        std::thread([&launch, started = std::move(started), ended = std::move(ended)]() mutable {
          const pid_t child = start(launch);
          started.set_value(child);
          if (child > 0) ended.set_value(ending_of(child));
        });
  } catch (const std::system_error& error) {
    fail_to("start " + quote(arguments[0]), error.code().value());
  }
  pid_ = pid.get();
  if (pid_ > 0) return;
  parent_.join();
  fail_to("start " + quote(arguments[0]), -pid_);
}

ChildProcess::~ChildProcess() {
  kill();
  parent_.join();
  waitpid(pid_, nullptr, 0);
}

void ChildProcess::kill() const {
  ::kill(pid_, SIGKILL);
  ::kill(-pid_, SIGKILL);  // The program may be a script around the real one.
}

}  // namespace boxcar
