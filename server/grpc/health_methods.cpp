// grpc.health.v1.Health. The server as a whole and its two services are SERVING while it is ready.

#include <optional>

#include "grpc/health/v1/health.pb.h"
#include "server/grpc/call.h"

namespace boxcar {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

constexpr const char* kDetector = "boxcar.v1.Detector";
/// They need no key, and never end by themselves.
constexpr int kMostWatches = 4096;

HealthCheckResponse check(const HealthCheckRequest& request, const Services& services) {
  HealthCheckResponse response;
  const std::string& service = request.service();
  if (!service.empty() && service != kDetector && service != "inference.GRPCInferenceService") {
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  } else {
    response.set_status(services.ready() ? HealthCheckResponse::SERVING
                                         : HealthCheckResponse::NOT_SERVING);
  }
  return response;
}

class WatchCall final : public Call {
 public:
  using Call::Call;

  void on_server_change() override { advance(); }

 private:
  void begin() override {
    counted_ = environment_.watches < kMostWatches;
    if (!counted_) {
      return finish(
          Error(Code::kResourceExhausted, cat(kMostWatches, " Watch calls are open. Use Check")));
    }
    ++environment_.watches;
    read_request([this](grpc::ByteBuffer& bytes) {
      if (const auto error = error_of([&] { parse_message(bytes, request_); }))
        return finish(*error);
      may_write_ = true;
      advance();
    });
  }

  void end() override {
    if (counted_) --environment_.watches;
  }

  void advance() {
    if (!may_write_ || finished()) return;
    const HealthCheckResponse response = check(request_, environment_.services);
    if (response.status() != sent_) {
      sent_ = response.status();
      may_write_ = false;
      write(response.SerializeAsString(), [this] {
        may_write_ = true;
        advance();
      });
    } else if (environment_.ending_streams) {
      finish(stopping_status());
    }
  }

  HealthCheckRequest request_;
  std::optional<HealthCheckResponse::ServingStatus> sent_;
  bool counted_ = false;
  bool may_write_ = false;
};

}  // namespace

std::shared_ptr<Call> make_watch_call(CallEnvironment& environment, const Method& method) {
  return std::make_shared<WatchCall>(environment, method);
}

ServiceMethods health_methods(const Services& services) {
  const auto known = [&](const HealthCheckRequest& request) {
    HealthCheckResponse response = check(request, services);
    if (response.status() == HealthCheckResponse::SERVICE_UNKNOWN) {
      fail(Code::kNotFound, "there is no service ", quote(request.service()), ". Ask about ",
           kDetector, ", or leave the name empty");
    }
    return response;
  };
  return {"grpc.health.v1.Health",
          {{"Check", Right::kNone, quick_reader<HealthCheckRequest>(known)},
           {"Watch", Right::kNone, nullptr, Method::Kind::kHealthWatch}}};
}

}  // namespace boxcar
