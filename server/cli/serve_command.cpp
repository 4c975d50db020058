#include "server/cli/serve_command.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <future>
#include <memory>
#include <utility>

#include "server/cli/log.h"
#include "server/cli/shared_flags.h"
#include "server/cli/stop_signals.h"
#include "server/grpc/grpc_server.h"
#include "server/http/http_server.h"

namespace boxcar {
namespace {

constexpr const char* kDefaultModel = "hf:facebook/detr-resnet-50";
/// The end of --drain-timeout is kept for telling clients that their work was cut off.
constexpr Seconds kCutOffTime{0.25};
/// Enough for a download to notice that it is cancelled.
constexpr Seconds kLoaderGrace{0.5};

struct ServeOptions {
  std::vector<std::string> models;
  std::string host = "127.0.0.1";
  int grpc_port = 8001;
  int http_port = 8000;
  /// Within the 30 seconds that Kubernetes gives by default.
  Seconds drain_timeout{25};
  ModelOptions model;
  PipelineOptions pipeline;
  GrpcOptions grpc;
  HttpOptions http;
};

/// The parts of a running server. It answers from the moment it is made, and is ready after load().
class Server {
 public:
  explicit Server(const ServeOptions& options)
      : options_(options),
        grpc_port_({options.host, options.grpc_port, "--grpc-port"}),
        http_port_({options.host, options.http_port, "--http-port"}),
        metrics_(version()),
        pipeline_(options.pipeline, metrics_.observer()),
        router_(pipeline_, metrics_,
                {.on_loopback = http_port_.is_loopback(),
                 .accepting = [this] { return grpc_port_.accepting() && http_port_.accepting(); }}),
        grpc_(grpc_port_, pipeline_, metrics_, options.grpc),
        http_(http_port_, router_, options.http) {
    log_info(cat("gRPC is on ", grpc_port_.address()));
    log_info(cat("HTTP is on ", http_port_.address()));
  }

  /// May run while another thread calls stop().
  void load(const std::vector<ModelSource>& sources) {
    ModelOptions model_options = options_.model;
    model_options.cancelled = [this] { return stopping_.load(); };
    std::vector<ModelHandle> models;
    for (const ModelSource& source : sources) {
      if (stopping_) return;
      models.push_back(load_model(source, model_options));
      metrics_.add_model(*models.back());
    }
    log_info("Warming up");
    pipeline_.start(std::move(models));
    if (!pipeline_.ready()) return;
    grpc_.announce_readiness();
    log_info(ready_message(sources));
  }

  /// False if accepted requests were cut off.
  bool stop(TimePoint until) {
    stopping_ = true;
    const bool was_ready = pipeline_.ready();
    pipeline_.close();
    grpc_.end_streams();
    // The ports stay open meanwhile, so that probes see a server that is alive and not ready.
    const bool drained = !was_ready || pipeline_.drain(until);
    grpc_.stop(until);
    http_.stop(until);
    return drained;
  }

 private:
  std::string ready_message(const std::vector<ModelSource>& sources) const {
    std::vector<std::string> names;
    names.reserve(sources.size());
    for (const ModelSource& source : sources) names.push_back(source.name);
    return cat("Ready, serving ", join(names), ". Try one of these, and stop with Ctrl-C:\n",
               "  curl --data-binary @photo.jpg http://", http_port_.local_address(), "/v1/models/",
               names[0], "/detect\n  boxcar detect --server ", grpc_port_.local_address(),
               names.size() > 1 ? " --name " + names[0] : "", " photo.jpg");
  }

  const ServeOptions& options_;
  std::atomic<bool> stopping_ = false;
  Listener grpc_port_;
  Listener http_port_;
  Metrics metrics_;
  Pipeline pipeline_;
  Router router_;
  GrpcServer grpc_;
  HttpServer http_;
};

/// A load or a batch cannot be interrupted, and destructors would wait for it.
[[noreturn]] void exit_without_waiting() {
  log_info("Stopped");
  std::_Exit(0);
}

int serve(ServeOptions options) {
  StopSignals signals;
  // A closed pipe for the log must not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  raise_descriptor_limit();

  if (options.models.empty()) options.models = {kDefaultModel};
  options.pipeline.threads = options.model.threads;
  const std::vector<ModelSource> sources = resolve_models(options.models);
  Server server(options);

  std::atomic<bool> failed = false;
  std::future<void> loading = std::async(std::launch::async, [&] {
    try {
      server.load(sources);
    } catch (...) {
      failed = true;
      signals.interrupt();
      throw;
    }
  });
  signals.wait();
  if (failed) loading.get();

  log_info("Stopping");
  const TimePoint until = after(steady_now(), std::max(options.drain_timeout - kCutOffTime, {}));
  if (!server.stop(until)) {
    log_warning("Some requests were cut off, since they did not finish within --drain-timeout");
    exit_without_waiting();
  }
  const TimePoint loader_until = std::min(until, after(steady_now(), kLoaderGrace));
  if (loading.wait_until(loader_until) != std::future_status::ready) exit_without_waiting();
  log_info("Stopped");
  return 0;
}

FlagGroup server_flags(ServeOptions& options) {
  return {"Server",
          {list_flag("MODEL", "MODEL", options.models,
                     cat("The models to serve [", kDefaultModel, "]")),
           text_flag("--host", "HOST", options.host, "The address to listen on; 0.0.0.0 is all"),
           integer_flag("--grpc-port", options.grpc_port, 0, 65535, "0 picks a free port"),
           integer_flag("--http-port", options.http_port, 0, 65535, "0 picks a free port"),
           duration_flag("--drain-timeout", options.drain_timeout,
                         "The longest that stopping may take")}};
}

FlagGroup serve_limit_flags(ServeOptions& options) {
  FlagGroup group = limit_flags(options.pipeline);
  group.flags.insert(group.flags.end(),
                     {integer_flag("--max-stream-frames", options.grpc.max_stream_frames, 1, 1024,
                                   "Frames of one stream that are worked on at once"),
                      integer_flag("--max-http-connections", options.http.max_connections, 1,
                                   1 << 20, "HTTP connections that may be open"),
                      duration_flag("--http-timeout", options.http.timeout,
                                    "How long an HTTP client may keep the server waiting")});
  return group;
}

}  // namespace

Command serve_command() {
  const auto options = std::make_shared<ServeOptions>();
  return {
      .name = "serve",
      .summary = "Serve models over gRPC and HTTP",
      .details = cat(kModelHelp, "A folder of model folders serves them all.\n\n",
                     "Each flag is also a variable: --grpc-port is BOXCAR_GRPC_PORT, and MODEL ",
                     "is BOXCAR_MODEL.\n\nExamples:\n  boxcar serve\n",
                     "  boxcar serve checkpoint.pth --set 'labels=[background, cat, dog]'\n",
                     "  boxcar serve cells=cells.pth hf:facebook/detr-resnet-50 --host 0.0.0.0"),
      .groups = {server_flags(*options), model_flags(options->model),
                 batching_flags(options->pipeline.batching), serve_limit_flags(*options)},
      .reads_environment = true,
      .run = [options] {
        if (options->http.timeout <= Seconds(0)) {
          throw UsageError("--http-timeout must be above 0");
        }
        return serve(*options);
      }};
}

}  // namespace boxcar
