#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/status.h>

#include "server/pipeline/request.h"

namespace boxcar {

// Detect's messages cross gRPC as bytes and are parsed here. If gRPC parsed them, a malformed frame
// would look like the end of its stream.

/// Fills `request` from a DetectRequest. Where it fails, it has set the id if there is one.
void read_request(grpc::ByteBuffer& message, Request& request);

/// A DetectResponse.
grpc::ByteBuffer write_reply(const Reply& reply);

/// The one place where an error becomes a gRPC status.
grpc::Status to_status(const Error& error);

/// How a stream ends when the server stops.
grpc::Status stopping_status();

}  // namespace boxcar
