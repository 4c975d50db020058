#pragma once

#include <sys/types.h>

#include <array>
#include <future>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace boxcar {

/// Owns a file descriptor, or none.
class OwnedFd {
 public:
  explicit OwnedFd(int number = -1) : number_(number) {}
  OwnedFd(OwnedFd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  OwnedFd& operator=(OwnedFd&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~OwnedFd() { close(); }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  void close();

 private:
  int number_;
};

struct Pipe {
  /// `wide` asks for room for a good part of a frame.
  explicit Pipe(bool wide = false);
  OwnedFd from;
  OwnedFd to;
};

/// Another program, which never outlives this object or this process. It gets no descriptor but its
/// three standard ones, handles signals in the default way, and is out of a terminal's reach, so
/// that Ctrl-C is ours alone to act on.
class ChildProcess {
 public:
  /// `arguments` start with the program's path. A `standard` descriptor of -1 is /dev/null.
  ChildProcess(std::vector<std::string> arguments, std::vector<std::string> environment,
               std::array<int, 3> standard);
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  /// Thread-safe.
  void kill() const;

  struct Ending {
    int status = 0;
    int signal = 0;  ///< The one that ended it, if any did.
    bool failed() const { return status != 0 || signal != 0; }
  };
  Ending wait() const { return ending_.get(); }

 private:
  pid_t pid_ = -1;
  std::shared_future<Ending> ending_;
  /// The kernel ends the child with the thread that started it, so it has a thread of its own.
  std::thread parent_;
};

}  // namespace boxcar
