#include "server/grpc/wire.h"

#include <utility>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>
#include <grpcpp/support/slice.h>

namespace boxcar {
namespace {

namespace protobuf = google::protobuf;
using Wire = protobuf::internal::WireFormatLite;

constexpr int kMaxFields = 100'000;
/// One byte of a list of integers can take eight once parsed.
constexpr size_t kMaxIntegerListBytes = size_t{16} << 20U;

grpc::StatusCode to_status_code(Code code) {
  switch (code) {
    case Code::kInvalidArgument:
      return grpc::INVALID_ARGUMENT;
    case Code::kNotFound:
      return grpc::NOT_FOUND;
    case Code::kTooLarge:  // As gRPC answers a message that is too large.
    case Code::kResourceExhausted:
      return grpc::RESOURCE_EXHAUSTED;
    case Code::kDeadlineExceeded:
      return grpc::DEADLINE_EXCEEDED;
    case Code::kCancelled:
      return grpc::CANCELLED;
    case Code::kUnavailable:
      return grpc::UNAVAILABLE;
    case Code::kUnsupported:
      return grpc::UNIMPLEMENTED;
    case Code::kUnauthenticated:
      return grpc::UNAUTHENTICATED;
    case Code::kPermissionDenied:
      return grpc::PERMISSION_DENIED;
    case Code::kDropped:
      return grpc::ABORTED;
    case Code::kInternal:
      break;
  }
  return grpc::INTERNAL;
}

/// Two bytes of a repeated or unknown field take dozens once parsed, so a message within the size
/// limit could otherwise take gigabytes. This steps over an image without reading it.
class FieldCounter {
 public:
  explicit FieldCounter(grpc::ByteBuffer& bytes) : reader_(&bytes), input_(&reader_) {}

  /// False on damage.
  bool count(const protobuf::Descriptor& type) {
    while (const uint32_t tag = input_.ReadTag()) {
      require(++fields_ < kMaxFields, "the request has ", kMaxFields,
              " fields or more. Send fewer labels, or tensors as raw_input_contents");
      if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_START_GROUP) return false;
      const auto* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
      const bool has_length = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
      if (!(field != nullptr && has_length ? count_inside(*field)
                                           : Wire::SkipField(&input_, tag))) {
        return false;
      }
    }
    return true;
  }

 private:
  // None of our messages can hold itself, which bounds the depth.
  bool count_inside(const protobuf::FieldDescriptor& field) {
    int length = 0;
    if (!input_.ReadVarintSizeAsInt(&length)) return false;
    if (const protobuf::Descriptor* type = field.message_type()) {
      const auto outer = input_.PushLimit(length);
      const bool whole = count(*type);
      input_.PopLimit(outer);
      return whole;
    }
    using Field = protobuf::FieldDescriptor;
    if (field.is_packable() && field.type() != Field::TYPE_FLOAT &&
        field.type() != Field::TYPE_DOUBLE) {
      integer_bytes_ += length;
      if (integer_bytes_ > kMaxIntegerListBytes) {
        fail(Code::kTooLarge, "the request's lists of integers have over ",
             format_bytes(kMaxIntegerListBytes), ". Send tensors as raw_input_contents");
      }
    }
    return input_.Skip(length);
  }

  grpc::ProtoBufferReader reader_;
  protobuf::io::CodedInputStream input_;
  int fields_ = 0;
  size_t integer_bytes_ = 0;
};

}  // namespace

void parse_message(grpc::ByteBuffer& bytes, protobuf::Message& message) {
  if (FieldCounter(bytes).count(*message.GetDescriptor())) {
    // The client is told; without this, it could also fill the log.
    const protobuf::LogSilencer silence;
    grpc::ProtoBufferReader reader(&bytes);
    if (reader.status().ok() && message.ParseFromZeroCopyStream(&reader)) return;
  }
  message.Clear();
  fail(Code::kInvalidArgument, "the message is not a valid ", message.GetTypeName(),
       ". Its strings must be UTF-8");
}

grpc::ByteBuffer to_buffer(std::string bytes) {
  auto* const owned = new std::string(std::move(bytes));
  const grpc::Slice slice(
      owned->data(), owned->size(), [](void* done) { delete static_cast<std::string*>(done); },
      owned);
  return {&slice, 1};
}

grpc::Status to_status(const Error& error) { return {to_status_code(error.code()), error.what()}; }

grpc::Status stopping_status() {
  return {grpc::UNAVAILABLE,
          "the server is stopping. Connect again, and resend what has no answer"};
}

}  // namespace boxcar
