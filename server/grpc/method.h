#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <grpcpp/support/byte_buffer.h>

#include "server/base/call_record.h"
#include "server/grpc/wire.h"
#include "server/inference/services.h"

// Every message crosses gRPC as bytes. If gRPC parsed them, a malformed frame would look like the
// end of its stream.

namespace boxcar {

/// A unary call that has an error ends with it. A stream sends the message all the same.
struct Answer {
  std::string message;
  std::optional<Error> error;
};
/// Call it once, on any thread.
using Respond = std::function<void(Answer)>;

/// A message that has been read, and is waiting for its turn.
struct Work {
  bool latest_only = false;
  /// Does it, or with a `refusal`, answers with that. Called at most once; never throws.
  std::function<void(std::optional<Error> refusal, const Respond&)> start;
};
/// Never throws.
using Reader = std::function<Work(grpc::ByteBuffer&, const Caller&)>;

struct Method {
  enum class Kind { kUnary, kStream, kCameraWatch, kHealthWatch, kReflection };

  std::string name;
  Right right;
  Reader read;
  Kind kind = Kind::kUnary;
  /// In place of `read`, for a stream whose frames share something: makes each call its own.
  std::function<Reader()> new_reader;
};

struct ServiceMethods {
  std::string name;
  std::vector<Method> methods;
};

ServiceMethods detector_methods(const Services& services);
ServiceMethods inference_methods(const Services& services);
ServiceMethods health_methods(const Services& services);
/// Versions v1 and v1alpha, which describe themselves and the services with these names.
std::vector<ServiceMethods> reflection_methods(std::vector<std::string> names);

/// Reads a `Message`, for `handle(message, caller, refusal, respond)`. One that does not parse
/// comes empty, with that as its refusal.
template <class Message, class Handle>
Reader reader_of(const Handle& handle, bool (*latest_only)(const Message&) = nullptr) {
  return [=](grpc::ByteBuffer& bytes, const Caller& caller) {
    const auto message = std::make_shared<Message>();
    bool latest = false;
    const auto unread = error_of([&] {
      parse_message(bytes, *message);
      latest = latest_only != nullptr && latest_only(*message);
    });
    return Work{latest, [=](const std::optional<Error>& refusal, const Respond& respond) {
                  handle(*message, caller, refusal ? refusal : unread, respond);
                }};
  };
}

/// For a method that answers at once: `answer(message)` returns its response, or throws.
template <class Message, class Function>
Reader quick_reader(Function answer) {
  return reader_of<Message>([=](const Message& message, const Caller&, std::optional<Error> error,
                                const Respond& respond) {
    std::string bytes;
    if (!error) error = error_of([&] { bytes = answer(message).SerializeAsString(); });
    respond({std::move(bytes), std::move(error)});
  });
}

}  // namespace boxcar
