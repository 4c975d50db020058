#include "server/cli/embedded/embedded_command.h"

#include <malloc.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <thread>

#include "server/base/log.h"
#include "server/cli/embedded/conversation.h"
#include "server/cli/shared_flags.h"

namespace boxcar {
namespace {

constexpr const char* kDetails = R"(
Python's boxcar.load starts this, with a Unix socket as its standard input. Each packet on that
carries another socket, on which requests are answered. The log is JSON, and says "Ready" once the
model has loaded. The process ends when the socket is closed, or when its owner has gone.)";

constexpr int kOwnerCheckMilliseconds = 200;

/// The images are the user's own, so memory is what limits them.
PipelineOptions embedded_limits() {
  return {.batching = {.max_queue = kLongestQueue},
          .max_image_bytes = size_t{1} << 40U,
          .max_tiles = 1'000'000};
}

struct EmbeddedOptions {
  std::string model;
  int owner = 0;
  ModelOptions loading;
  PipelineOptions pipeline = embedded_limits();
};

/// The socket alone would not tell, since the owner's forked children hold it open. Nor would
/// PR_SET_PDEATHSIG, which fires when the thread that started us ends.
[[noreturn]] void end_with_owner(pid_t owner) {
  const bool is_parent = getppid() == owner;  // A script may stand between the two.
  pollfd control{STDIN_FILENO, POLLRDHUP, 0};
  while (is_parent ? getppid() == owner : kill(owner, 0) == 0 || errno != ESRCH) {
    if (poll(&control, 1, kOwnerCheckMilliseconds) > 0) break;
  }
  std::_Exit(0);  // A load or a batch cannot be interrupted, and destructors would wait for it.
}

/// Waits for the next packet, and returns the socket that it carries, or -1.
int next_socket() {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> attached{};
  msghdr packet{};
  packet.msg_iov = &data;
  packet.msg_iovlen = 1;
  packet.msg_control = attached.data();
  packet.msg_controllen = attached.size();
  const ssize_t got = recvmsg(STDIN_FILENO, &packet, MSG_CMSG_CLOEXEC);
  if (got < 0 && errno == EINTR) return -1;
  if (got <= 0) std::_Exit(0);

  int socket = -1;
  const cmsghdr* header = CMSG_FIRSTHDR(&packet);
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&socket, CMSG_DATA(header), sizeof(socket));
  } else {
    log_error("cannot take a call: too many files are open");
  }
  return socket;
}

void start_conversation(Pipeline& pipeline, int socket) {
  try {
    std::thread([&pipeline, socket] {
      try {
        converse(pipeline, socket);
      } catch (const std::exception& error) {
        log_error(error.what());
      }
      close(socket);
    }).detach();
  } catch (const std::exception& error) {
    log_error(cat("cannot take a call: ", error.what()));
    close(socket);
  }
}

int run_embedded(EmbeddedOptions& options) {
  struct stat input {};
  if (fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
    throw UsageError("this command is for Python's boxcar.load; use 'boxcar detect' or 'serve'");
  }
  use_json_logs();
  // An interrupt is for Python to handle, and the model outlasts it.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  std::thread(end_with_owner, options.owner).detach();
  // A frame's memory is used again without page faults, and a huge image's is given back.
  mallopt(M_MMAP_THRESHOLD, 8 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);

  options.pipeline.threads = options.loading.threads;
  Pipeline pipeline(options.pipeline);
  pipeline.start({load_detector(resolve_model(options.model), options.loading)});
  log_info("Ready");
  stop_waiting_for_log();
  while (true) {
    if (const int socket = next_socket(); socket >= 0) start_conversation(pipeline, socket);
  }
}

}  // namespace

Command embedded_command() {
  const auto options = std::make_shared<EmbeddedOptions>();
  return {.name = "embedded",
          .summary = "Run a model for the Python process that started this one",
          .details = cat(kModelHelp, kDetails),
          .groups = {{"Options",
                      {required(text_flag("MODEL", "", options->model, "The model to run")),
                       required(integer_flag("--owner", options->owner, 1,
                                             std::numeric_limits<int>::max(),
                                             "The id of the process to end with"))}},
                     model_flags(options->loading),
                     limit_flags(options->pipeline)},
          .run = [options] { return run_embedded(*options); }};
}

}  // namespace boxcar
