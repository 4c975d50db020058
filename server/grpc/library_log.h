#pragma once

#include <string_view>

namespace boxcar {

/// Has gRPC write to our log, and in its format.
void take_over_grpc_log();

/// A warning that clients can cause at will, such as a failed handshake: at most one a second.
/// Thread-safe.
void log_now_and_then(std::string_view message);

}  // namespace boxcar
