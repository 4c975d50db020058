#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <future>
#include <memory>
#include <utility>

#include "server/cli/camera_flags.h"
#include "server/cli/commands.h"
#include "server/cli/server.h"
#include "server/cli/shared_flags.h"
#include "server/cli/stop_signals.h"
#include "server/video/video_reader.h"

namespace boxcar {
namespace {

constexpr const char* kDefaultModel = "hf:facebook/detr-resnet-50";
/// The end of --drain-timeout is kept for telling clients that their work was cut off.
constexpr Seconds kCutOffTime{0.25};
/// Enough for a download to notice that it is cancelled.
constexpr Seconds kLoaderGrace{0.5};

struct ServeFlags : ServeOptions {
  std::vector<std::string> models;
  Seconds drain_delay{0};
  /// Within the 30 seconds that Kubernetes gives by default.
  Seconds drain_timeout{25};
  std::string log_format = "text";
  std::string log_requests;
  CameraFlags camera_flags;
};

/// A load or a batch cannot be interrupted, and destructors would wait for it.
[[noreturn]] void exit_without_waiting() {
  log_info("Stopped");
  flush_log();
  std::_Exit(0);
}

/// Left to itself, glibc learns to keep freed blocks of up to 32 MiB, in a heap for each thread.
/// With large frames, those come to hundreds of MiB that no budget counts.
void give_large_blocks_back() {
  mallopt(M_MMAP_THRESHOLD, 8 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
}

void check_deepstack_model(const ServeOptions& options, const std::vector<ModelSource>& sources) {
  const std::string& name = options.routes.deepstack_model;
  // A repository may get the model later.
  if (name.empty() || !options.repository.root.empty()) return;
  std::vector<std::string> names;
  names.reserve(sources.size());
  for (const ModelSource& source : sources) names.push_back(source.name);
  if (std::ranges::find(names, name) != names.end()) return;
  throw UsageError(cat("--deepstack-model: no model is named ", quote(name), "; the server has ",
                       join_some(names)));
}

int serve(const ServeFlags& options) {
  StopSignals signals;
  // A closed pipe for the log must not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  raise_descriptor_limit();
  give_large_blocks_back();

  if (!options.cameras.cameras.empty()) check_ffmpeg();
  const std::vector<ModelSource> sources = resolve_models(options.models);
  check_deepstack_model(options, sources);
  Server server(options);

  std::atomic<bool> failed = false;
  std::future<void> loading = std::async(std::launch::async, [&] {
    try {
      server.run(sources);
    } catch (...) {
      failed = true;
      signals.interrupt();
      throw;
    }
  });
  signals.wait();
  if (failed) loading.get();

  server.leave(options.drain_delay);
  log_info("Stopping");
  const TimePoint until = after(steady_now(), std::max(options.drain_timeout - kCutOffTime, {}));
  if (!server.stop(until)) {
    log_warning("Some requests were cut off, since they did not finish within --drain-timeout");
    exit_without_waiting();
  }
  const TimePoint loader_until = std::min(until, after(steady_now(), kLoaderGrace));
  if (loading.wait_until(loader_until) != std::future_status::ready) exit_without_waiting();
  log_info("Stopped");
  if (!flush_log()) std::_Exit(0);
  return 0;
}

/// Checks the flags against each other, and works out what follows from them.
void complete(ServeFlags& options) {
  const auto expect = [](bool holds, const std::string& message) {
    if (!holds) throw UsageError(message);
  };
  expect(options.http.timeout > Seconds(0), "--http-timeout must be above 0");
  expect(options.grpc.read_timeout > Seconds(0), "--grpc-read-timeout must be above 0");
  expect(options.grpc.write_timeout > Seconds(0), "--grpc-write-timeout must be above 0");
  expect(options.grpc.idle_timeout > Seconds(0), "--idle-timeout must be above 0");
  expect(options.tls.certificate.empty() == options.tls.key.empty(),
         "give both --tls-cert and --tls-key");
  expect(options.tls.client_ca.empty() || !options.tls.key.empty(),
         "--tls-client-ca needs --tls-cert and --tls-key");
  expect(!options.repository.allow_changes || !options.repository.root.empty(),
         "--allow-model-changes needs --repository");
  const bool json = options.log_format == "json";
  expect(json || options.log_format == "text",
         "--log-format: expected text or json, got " + quote(options.log_format));
  const std::string logged = !options.log_requests.empty() ? options.log_requests
                             : json                        ? "all"
                                                           : "none";
  expect(logged == "all" || logged == "failed" || logged == "none",
         "--log-requests: expected all, failed or none, got " + quote(logged));

  options.request_log = logged == "all"      ? RequestLog::kAll
                        : logged == "failed" ? RequestLog::kFailed
                                             : RequestLog::kNone;
  read_cameras(options.camera_flags, options.models, options.cameras);
  if (json) use_json_logs();
  if (options.models.empty() && options.repository.root.empty()) options.models = {kDefaultModel};
  options.pipeline.threads = options.model.threads;
}

FlagGroup server_flags(ServeFlags& options) {
  return {
      "Server",
      {list_flag("MODEL", "MODEL", options.models,
                 cat("The models to serve [", kDefaultModel, "]")),
       text_flag("--host", "HOST", options.host, "The address to listen on; 0.0.0.0 is all"),
       integer_flag("--grpc-port", options.grpc_port, 0, 65535, "0 picks a free port"),
       integer_flag("--http-port", options.http_port, 0, 65535, "0 picks a free port"),
       text_flag("--deepstack-model", "NAME", options.routes.deepstack_model,
                 "The model behind /v1/vision/detection, if there are several"),
       duration_flag("--drain-delay", options.drain_delay,
                     "How long to go on serving, unready, after a signal"),
       duration_flag("--drain-timeout", options.drain_timeout,
                     "The longest that stopping may take"),
       text_flag("--log-format", "text|json", options.log_format, "The form of the log's lines"),
       text_flag("--log-requests", "WHICH", options.log_requests,
                 "Requests to log: all, failed or none [all with json, else none]")}};
}

/// Short for --set KEY=VALUE, where a request has an option of the same name.
Flag setting_flag(const char* key, const char* help, ModelOptions& options) {
  std::string name = cat("--", key);
  std::ranges::replace(name, '_', '-');
  const RequestOption* option = find_request_option(key);
  return {std::move(name), option->flag_value, help, "",
          [option, &options](const std::string& text) {
            RequestOptions checked;
            option->parse(text, checked);
            options.overrides.push_back(cat(option->name, '=', text));
          }};
}

FlagGroup serve_model_flags(ModelOptions& options) {
  FlagGroup group = model_flags(options);
  group.flags.push_back(setting_flag(
      "tile", "Detect in tiles of N pixels a side, unless a request says otherwise", options));
  group.flags.push_back(setting_flag(
      "tile_overlap", "The share of a tile that the next one covers too [0.2]", options));
  return group;
}

FlagGroup repository_flags(RepositoryOptions& options) {
  return {"Repository",
          {text_flag("--repository", "DIR", options.root,
                     "Serve the newest DIR/NAME/VERSION/ of each name"),
           duration_flag("--watch-interval", options.watch_interval,
                         "How often to look for changes; 0 is never"),
           switch_flag("--allow-model-changes", options.allow_changes,
                       "Let calls load and unload its models")}};
}

Flag cors_flag(std::vector<std::string>& origins) {
  return {.name = "--cors-origin",
          .value_name = "ORIGIN",
          .help = "Let this site's pages call the server, as in https://example.com; may repeat",
          .set = [&origins](const std::string& text) { origins.push_back(parse_origin(text)); },
          .repeats = true};
}

FlagGroup security_flags(ServeOptions& options) {
  return {"Security",
          {text_flag("--tls-cert", "FILE", options.tls.certificate,
                     "A PEM certificate, for TLS on both ports"),
           text_flag("--tls-key", "FILE", options.tls.key, "Its private key"),
           text_flag("--tls-client-ca", "FILE", options.tls.client_ca,
                     "Require clients' certificates, signed by one of these"),
           text_flag("--api-keys", "FILE", options.api_keys, "Require one of this file's keys"),
           cors_flag(options.routes.cors_origins)}};
}

FlagGroup serve_limit_flags(ServeOptions& options) {
  FlagGroup group = limit_flags(options.pipeline);
  group.flags.insert(group.flags.end(),
                     {bytes_flag("--max-tensor-bytes", options.pipeline.max_tensor_bytes,
                                 "A request's plain tensors together, in or out"),
                      integer_flag("--max-request-images", options.max_request_images, 1,
                                   kLongestQueue, "Images in one request"),
                      integer_flag("--max-stream-frames", options.grpc.max_stream_frames, 1, 1024,
                                   "Frames of one stream that are worked on at once"),
                      integer_flag("--max-grpc-connections", options.grpc.max_connections, 1,
                                   1 << 20, "gRPC connections that may be open"),
                      integer_flag("--max-http-connections", options.http.max_connections, 1,
                                   1 << 20, "HTTP connections that may be open"),
                      duration_flag("--grpc-read-timeout", options.grpc.read_timeout,
                                    "How long a gRPC request may take to arrive"),
                      duration_flag("--grpc-write-timeout", options.grpc.write_timeout,
                                    "How long a gRPC client may leave a response unread"),
                      duration_flag("--idle-timeout", options.grpc.idle_timeout,
                                    "How long a gRPC connection or stream may be unused"),
                      duration_flag("--max-connection-age", options.grpc.max_connection_age,
                                    "When gRPC clients are told to connect again [never]"),
                      duration_flag("--http-timeout", options.http.timeout,
                                    "How long an HTTP client may keep the server waiting")});
  return group;
}

}  // namespace

Command serve_command() {
  const auto options = std::make_shared<ServeFlags>();
  return {
      .name = "serve",
      .summary = "Serve models over gRPC and HTTP",
      .details = cat(kModelHelp, "A folder of model folders serves them all.\n\n",
                     "Each flag is also a variable: --grpc-port is BOXCAR_GRPC_PORT, and MODEL ",
                     "is BOXCAR_MODEL.\n\nExamples:\n  boxcar serve\n",
                     "  boxcar serve checkpoint.pth --set 'labels=[background, cat, dog]'\n",
                     "  boxcar serve cells=cells.pth hf:facebook/detr-resnet-50\n",
                     "  boxcar serve yolo11n.pt --camera door=rtsp://HOST/stream --track\n",
                     "  boxcar serve --repository models/ --host 0.0.0.0 --api-keys keys.txt"),
      .groups = {server_flags(*options), repository_flags(options->repository),
                 camera_flags(options->camera_flags, options->cameras), security_flags(*options),
                 serve_model_flags(options->model), batching_flags(options->pipeline.batching),
                 serve_limit_flags(*options)},
      .reads_environment = true,
      .run = [options] {
        hide_camera_urls();
        complete(*options);
        return serve(*options);
      }};
}

}  // namespace boxcar
