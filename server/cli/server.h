#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "server/cameras/camera_set.h"
#include "server/grpc/grpc_server.h"
#include "server/http/http_server.h"
#include "server/loading/load_model.h"

namespace boxcar {

enum class RequestLog { kNone, kFailed, kAll };

struct ServeOptions {
  std::string host = "127.0.0.1";
  int grpc_port = 8001;
  int http_port = 8000;
  int max_request_images = 64;
  RequestLog request_log = RequestLog::kNone;
  std::string api_keys;
  TlsFiles tls;
  ModelOptions model;
  RepositoryOptions repository;
  PipelineOptions pipeline;
  CameraSetOptions cameras;
  GrpcOptions grpc;
  HttpOptions http;
  RouterOptions routes;
};

/// The parts of a running server. It answers from the moment it is made.
class Server {
 public:
  explicit Server(const ServeOptions& options);
  ~Server() {
    cameras_.stop();
    pipeline_.stop();
  }

  /// Loads the models, becomes ready, opens the cameras, and looks after the repository until
  /// another thread calls stop().
  void run(const std::vector<ModelSource>& sources);

  /// Fails readiness and goes on serving for `delay`, in which load balancers turn away from it.
  void leave(Seconds delay);

  /// False if accepted requests were cut off.
  bool stop(TimePoint until);

 private:
  PipelineObserver observer();
  ModelHandle load(const ModelSource& source);
  bool ready() const;
  /// Tells the log and the clients that watch, if readiness has changed since it last did.
  void announce_readiness();
  std::string failure() const;
  void log_exposure() const;
  std::string ready_message() const;

  const ServeOptions& options_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> leaving_ = false;
  std::optional<bool> announced_;  ///< For the thread in run().
  const ApiKeys keys_;
  const Certificates certificates_;
  Listener grpc_port_;
  Listener http_port_;
  Metrics metrics_;
  Statistics statistics_;
  Pipeline pipeline_;
  Repository repository_;
  InferenceService inference_;
  CameraSet cameras_;
  const Services services_;
  const Router router_;
  GrpcServer grpc_;
  HttpServer http_;
};

}  // namespace boxcar
