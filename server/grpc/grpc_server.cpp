#include "server/grpc/grpc_server.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include "server/grpc/detector_service.h"
#include "server/grpc/health_service.h"

namespace boxcar {
namespace {

constexpr int kMaxCallsPerConnection = 256;
/// Reflection is synchronous, and takes a thread for each open call.
constexpr int kMaxReflectionThreads = 16;
/// gRPC buffers a whole message before it looks at its size, so a tight limit would save nothing.
/// With this slack the pipeline refuses most oversized images, with the cure, and a stream goes on.
constexpr size_t kMessageSlack = size_t{64} << 20U;
/// What does bound memory is the quota: past it, gRPC resets the calls that are arriving.
constexpr size_t kLargestMessagesInQuota = 4;
/// For clients to acknowledge the goodbye. An idle client may never do so.
constexpr std::chrono::milliseconds kGoodbyeTime{100};

void set_limits(grpc::ServerBuilder& builder, size_t max_image_bytes) {
  constexpr size_t kProtobufLimit = std::numeric_limits<int>::max();
  const size_t max_message =
      std::min(max_image_bytes, kProtobufLimit - kMessageSlack) + kMessageSlack;
  builder.SetMaxReceiveMessageSize(static_cast<int>(max_message));
  grpc::ResourceQuota quota("boxcar");
  quota.Resize(kLargestMessagesInQuota * max_message).SetMaxThreads(kMaxReflectionThreads);
  builder.SetResourceQuota(quota);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);

  // Images are compressed already, and gRPC would inflate a message with no bound on its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
}

void set_keepalive(grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000);
  // Finds a client that has vanished, so that its calls are cancelled. Idle connections are not
  // pinged, since some clients read nothing between calls; they are closed after an hour.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 3'600'000);
  // By default, a client that pings more often than every five minutes is thrown out.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
}

}  // namespace

struct GrpcServer::State {
  void tell_calls() const {
    for (const auto& call : environment.open_calls.snapshot()) call->on_server_change();
  }

  Listener& listener;
  CallEnvironment environment;
  DetectorService detector;
  HealthService health;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> server;
};

GrpcServer::GrpcServer(Listener& listener, Pipeline& pipeline, Metrics& metrics,
                       const GrpcOptions& options)
    : state_(new State{listener, {pipeline, metrics, options}}) {
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  set_limits(builder, pipeline.options().max_image_bytes);
  set_keepalive(builder);
  builder.RegisterService(&state_->detector);
  builder.RegisterService(&state_->health);
  state_->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      grpc::InsecureServerCredentials());
  auto queue = builder.AddCompletionQueue();
  state_->server = builder.BuildAndStart();
  if (!state_->server) fail(Code::kInternal, "gRPC did not start");

  state_->environment.loop = std::make_shared<EventLoop>(std::move(queue));
  serve_detector(state_->detector, state_->environment);
  serve_health(state_->health, state_->environment);
  listener.start([this](int socket) {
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
