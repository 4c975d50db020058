#pragma once

#include <cstdint>
#include <map>

#include "engine/batching/clock.h"

namespace boxcar {

/// Counts the connections that gRPC has been given, although it never says when it closes one. Not
/// thread-safe.
class HandedSockets {
 public:
  /// False if `most` are open already.
  bool add(int socket, int most);

 private:
  std::map<int, uint64_t> inodes_;
  TimePoint next_recount_;
};

}  // namespace boxcar
