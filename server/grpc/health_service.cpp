#include "server/grpc/health_service.h"

#include <optional>

#include "server/grpc/messages.h"

namespace boxcar {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

constexpr const char* kDetector = "boxcar.v1.Detector";

HealthCheckResponse check(const HealthCheckRequest& request, const Pipeline& pipeline) {
  HealthCheckResponse response;
  if (!request.service().empty() && request.service() != kDetector) {
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  } else {
    response.set_status(pipeline.ready() ? HealthCheckResponse::SERVING
                                         : HealthCheckResponse::NOT_SERVING);
  }
  return response;
}

class CheckCall final : public Call {
 public:
  CheckCall(HealthService& service, CallEnvironment& environment)
      : Call(environment), service_(service) {}

 private:
  void request(grpc::ServerCompletionQueue* queue, void* tag) override {
    service_.RequestCheck(&context_, &request_, &responder_, queue, queue, tag);
  }

  void begin() override {
    const HealthCheckResponse response = check(request_, environment_.pipeline);
    if (response.status() == HealthCheckResponse::SERVICE_UNKNOWN) {
      return responder_.FinishWithError(
          {grpc::NOT_FOUND, cat("there is no service ", quote(request_.service()), ". Ask about ",
                                kDetector, ", or leave the name empty")},
          then());
    }
    responder_.Finish(response, grpc::Status::OK, then());
  }

  HealthService& service_;
  HealthCheckRequest request_;
  grpc::ServerAsyncResponseWriter<HealthCheckResponse> responder_{&context_};
};

class WatchCall final : public Call {
 public:
  WatchCall(HealthService& service, CallEnvironment& environment)
      : Call(environment), service_(service) {}

  void on_server_change() override { advance(); }

 private:
  void request(grpc::ServerCompletionQueue* queue, void* tag) override {
    service_.RequestWatch(&context_, &request_, &writer_, queue, queue, tag);
  }

  void begin() override { advance(); }

  void advance() {
    if (!may_write_) return;
    const HealthCheckResponse response = check(request_, environment_.pipeline);
    if (response.status() != sent_) {
      sent_ = response.status();
      may_write_ = false;
      writer_.Write(response, then([this](bool ok) {
                      may_write_ = ok;
                      advance();
                    }));
    } else if (environment_.ending_streams) {
      may_write_ = false;
      writer_.Finish(stopping_status(), then());
    }
  }

  HealthService& service_;
  HealthCheckRequest request_;
  grpc::ServerAsyncWriter<HealthCheckResponse> writer_{&context_};
  std::optional<HealthCheckResponse::ServingStatus> sent_;
  bool may_write_ = true;
};

}  // namespace

void serve_health(HealthService& service, CallEnvironment& environment) {
  Call::serve([&] { return std::make_shared<CheckCall>(service, environment); });
  Call::serve([&] { return std::make_shared<WatchCall>(service, environment); });
}

}  // namespace boxcar
