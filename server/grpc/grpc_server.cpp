#include "server/grpc/grpc_server.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <limits>

#include <absl/synchronization/mutex.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>

#include "server/grpc/call.h"
#include "server/grpc/credentials.h"
#include "server/grpc/handed_sockets.h"
#include "server/grpc/library_log.h"
#include "server/pipeline/machine.h"

namespace boxcar {
namespace {

constexpr int kMaxCallsPerConnection = 256;
/// gRPC buffers a whole message before it looks at its size, so a tight limit would save nothing.
/// With this slack the pipeline refuses most oversized images, with the cure, and a stream goes on.
constexpr size_t kMessageSlack = size_t{64} << 20U;
constexpr size_t kTensorSlack = size_t{1} << 20U;
/// What does bound memory is the quota: past it, gRPC resets the calls that are arriving.
constexpr size_t kLargestMessagesInQuota = 4;
constexpr size_t kRoomyBudget = size_t{2} << 30U;
constexpr int kStreamWindowBytes = 1 << 20;
constexpr size_t kLeastUnsentBytes = size_t{32} << 20U;
/// For clients to acknowledge the goodbye. An idle client may never do so.
constexpr std::chrono::milliseconds kGoodbyeTime{100};

void set_limits(grpc::ServerBuilder& builder, const PipelineOptions& limits) {
  constexpr size_t kProtobufLimit = std::numeric_limits<int>::max();
  const size_t max_message = std::min(
      kProtobufLimit,
      std::max(limits.max_image_bytes + kMessageSlack, limits.max_tensor_bytes + kTensorSlack));
  builder.SetMaxReceiveMessageSize(static_cast<int>(max_message));
  grpc::ResourceQuota quota("boxcar");
  quota.Resize(kLargestMessagesInQuota * max_message);
  builder.SetResourceQuota(quota);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);

  // Images are compressed already, and gRPC would inflate a message with no bound on its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
}

/// By its estimate of the link, gRPC lets many MiB of each stream in before any read. That is
/// quicker over long distances, so only a small budget does without it.
void set_flow_control(grpc::ServerBuilder& builder, const PipelineOptions& limits) {
  if ((limits.max_memory > 0 ? limits.max_memory : default_memory_budget()) >= kRoomyBudget) return;
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kStreamWindowBytes);
}

int milliseconds(Seconds time) {
  return static_cast<int>(std::clamp(time.count() * 1000, 1.0, 2e9));
}

void set_keepalive(grpc::ServerBuilder& builder, const GrpcOptions& options) {
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000);
  // Finds a client that has vanished, so that its calls are cancelled. Idle connections are not
  // pinged, since some clients read nothing between calls; they are closed in the end.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, milliseconds(options.idle_timeout));
  if (options.max_connection_age > Seconds(0)) {
    // The grace is left without a limit, so that no call or stream is cut off. gRPC adds up to a
    // tenth to the age, which must still fit an int.
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               std::min(milliseconds(options.max_connection_age), 1'900'000'000));
  }
  // By default, a client that pings more often than every five minutes is thrown out.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
}

/// What protoc would generate, if it took every method for a stream of bytes.
class RawService final : public grpc::Service {
 public:
  explicit RawService(ServiceMethods service) : service_(std::move(service)) {
    for (const Method& method : service_.methods) {
      paths_.push_back(cat('/', service_.name, '/', method.name));
      AddMethod(new grpc::internal::RpcServiceMethod(
          paths_.back().c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
      MarkMethodRaw(static_cast<int>(paths_.size()) - 1);
    }
  }

  const std::string& name() const { return service_.name; }

  void serve(CallEnvironment& environment) {
    for (int index = 0; index < std::ssize(service_.methods); ++index) {
      Call::serve(
          environment, service_.methods[index],
          [this, index, queue = environment.loop->queue()](auto* context, auto* stream, void* tag) {
            RequestAsyncBidiStreaming(index, context, stream, queue, queue, tag);
          });
    }
  }

 private:
  const ServiceMethods service_;
  std::deque<std::string> paths_;
};

}  // namespace

struct GrpcServer::State {
  void tell_calls() const {
    for (const auto& call : environment.open_calls.snapshot()) call->on_server_change();
  }

  Listener& listener;
  CallEnvironment environment;
  std::deque<RawService> services;
  HandedSockets sockets;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> server;
};

GrpcServer::GrpcServer(Listener& listener, const Services& services, const GrpcOptions& options)
    : state_(new State{listener, {services, options}}) {
  take_over_grpc_log();
  // Debian builds Abseil with this debugging aid on, which searches a graph at each of gRPC's
  // locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  state_->environment.most_unsent_bytes = std::max(
      kLeastUnsentBytes, kLargestMessagesInQuota * services.pipeline.options().max_tensor_bytes);
  grpc::ServerBuilder builder;
  set_limits(builder, services.pipeline.options());
  set_flow_control(builder, services.pipeline.options());
  set_keepalive(builder, options);
  std::vector<std::string> names;
  for (const auto methods_of : {detector_methods, inference_methods, health_methods}) {
    names.push_back(state_->services.emplace_back(methods_of(services)).name());
  }
  for (ServiceMethods& version : reflection_methods(std::move(names))) {
    state_->services.emplace_back(std::move(version));
  }
  for (RawService& service : state_->services) builder.RegisterService(&service);
  state_->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      server_credentials(services.certificates));
  auto queue = builder.AddCompletionQueue();
  state_->server = builder.BuildAndStart();
  if (!state_->server) fail(Code::kInternal, "gRPC did not start");

  state_->environment.loop = std::make_shared<EventLoop>(std::move(queue), [this] {
    const TimePoint now = steady_now();
    for (const auto& call : state_->environment.open_calls.snapshot()) call->check_time(now);
    state_->environment.read_turns.check_time(now);
  });
  state_->environment.loop->post([this] {
    for (RawService& service : state_->services) service.serve(state_->environment);
  });
  listener.start([this](int socket) {
    if (!state_->sockets.add(socket, state_->environment.options.max_connections)) {
      log_now_and_then("closed a new connection, since --max-grpc-connections are open");
      close(socket);
      return;
    }
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.fd = socket;
    state_->acceptor->HandleNewConnection(&connection);
  });
}

GrpcServer::~GrpcServer() { stop(steady_now()); }

void GrpcServer::announce_readiness() {
  state_->environment.loop->post([this] { state_->tell_calls(); });
}

void GrpcServer::end_streams() {
  state_->environment.loop->post([this] {
    state_->environment.ending_streams = true;
    state_->tell_calls();
  });
}

void GrpcServer::stop(TimePoint until) {
  if (!state_->server) return;
  state_->environment.open_calls.wait_until_empty(until);
  state_->listener.stop();
  state_->server->Shutdown(std::chrono::system_clock::now() + kGoodbyeTime);
  state_->environment.loop->stop();
  state_->server.reset();
}

}  // namespace boxcar
