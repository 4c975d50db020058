#pragma once

#include <string>

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/status.h>

#include "engine/base/error.h"

namespace boxcar {

/// Fails, and leaves `message` empty, unless `bytes` are one that takes little more memory parsed.
void parse_message(grpc::ByteBuffer& bytes, google::protobuf::Message& message);

grpc::ByteBuffer to_buffer(std::string bytes);

/// The one place where an error becomes a gRPC status.
grpc::Status to_status(const Error& error);

/// How a stream ends when the server stops.
grpc::Status stopping_status();

}  // namespace boxcar
