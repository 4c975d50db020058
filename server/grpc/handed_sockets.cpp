#include "server/grpc/handed_sockets.h"

#include <sys/stat.h>

#include <string>

namespace boxcar {
namespace {

/// So that refusing a storm of connections costs little.
constexpr Seconds kBetweenRecounts{0.05};

/// By its name, since another thread may be closing the descriptor. 0 if it is closed.
uint64_t inode_of(int descriptor) {
  struct stat status {};
  return stat(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), &status) == 0 ? status.st_ino
                                                                                     : 0;
}

}  // namespace

bool HandedSockets::add(int socket, int most) {
  inodes_.erase(socket);
  if (std::ssize(inodes_) >= most && steady_now() >= next_recount_) {
    std::erase_if(inodes_, [](const auto& one) {
      return one.second == 0 || inode_of(one.first) != one.second;
    });
    if (std::ssize(inodes_) >= most) next_recount_ = after(steady_now(), kBetweenRecounts);
  }
  if (std::ssize(inodes_) >= most) return false;
  inodes_[socket] = inode_of(socket);
  return true;
}

}  // namespace boxcar
