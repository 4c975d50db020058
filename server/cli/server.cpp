#include "server/cli/server.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "server/cameras/live_camera.h"
#include "server/cli/command_line.h"
#include "server/devices/open_device.h"
#include "server/pipeline/request_log.h"

namespace boxcar {

Server::Server(const ServeOptions& options)
    : options_(options),
      keys_(options.api_keys),
      certificates_(options.tls),
      grpc_port_({options.host, options.grpc_port, "--grpc-port"}),
      http_port_({options.host, options.http_port, "--http-port"}),
      metrics_(version()),
      pipeline_(options.pipeline, observer()),
      repository_(
          options.repository, pipeline_,
          {std::bind_front(&Server::load, this), std::bind_front(&Metrics::count_load, &metrics_),
           [this] { announce_readiness(); }}),
      inference_(pipeline_, repository_, statistics_, {version(), options.max_request_images}),
      cameras_(options.cameras, pipeline_),
      services_{pipeline_,
                inference_,
                cameras_,
                metrics_,
                keys_,
                certificates_,
                grpc_port_.port(),
                [this] { return failure(); },
                [this] { return ready(); }},
      router_(services_, http_port_.is_loopback(), options.routes),
      grpc_(grpc_port_, services_, options.grpc),
      http_(http_port_, router_, options.http) {
  metrics_.follow_cameras([this] { return cameras_.counts(); });
  log_info(cat("gRPC is on ", grpc_port_.address()));
  log_info(cat("HTTP is on ", http_port_.address()));
  log_exposure();
}

PipelineObserver Server::observer() {
  return {.on_reply =
              [this](const Reply& reply) {
                metrics_.count_reply(reply);
                statistics_.count_reply(reply);
                if (is_from_camera(reply)) return;  // A camera logs its own troubles, and seldom.
                const bool failed = reply.error && reply.error->code() != Code::kDropped;
                if (options_.request_log >= (failed ? RequestLog::kFailed : RequestLog::kAll))
                  log_request(reply);
              },
          .on_batch =
              [this](const std::string& model, int size) {
                metrics_.count_batch(model, size);
                statistics_.count_batch(model);
              },
          .on_model =
              [this](const std::string& name, const Model* model) {
                model != nullptr ? metrics_.add_model(*model) : metrics_.remove_model(name);
              }};
}

ModelHandle Server::load(const ModelSource& source) {
  ModelOptions options = options_.model;
  options.cancelled = [this] { return stopping_.load(); };
  if (pipeline_.ready()) options.threads = 1;  // The rest are for requests.
  return load_model(source, options);
}

void Server::run(const std::vector<ModelSource>& sources) {
  const auto devices = open_devices(options_.model.device, options_.model.precision);
  std::vector<ModelHandle> models;
  for (const ModelSource& source : sources) {
    if (stopping_) return;
    models.push_back(load(source));
  }
  if (!models.empty()) log_info("Warming up");
  pipeline_.prepare(devices, models);
  repository_.scan(true);
  if (stopping_) return;
  cameras_.check_models(!options_.repository.root.empty());
  pipeline_.open();
  if (!pipeline_.ready()) return;
  announce_readiness();
  stop_waiting_for_log();
  cameras_.start();
  repository_.run();
}

bool Server::ready() const {
  return !leaving_ && pipeline_.ready() && !repository_.serves_nothing_it_should();
}

void Server::announce_readiness() {
  if (leaving_ || !pipeline_.ready()) return;
  const bool is_ready = ready();
  if (std::exchange(announced_, is_ready) == is_ready) return;
  grpc_.announce_readiness();
  if (is_ready) return log_info(ready_message());
  log_warning("Not ready until one of the repository's models has loaded");
}

void Server::leave(Seconds delay) {
  if (delay <= Seconds(0) || !pipeline_.ready()) return;
  leaving_ = true;
  grpc_.announce_readiness();
  log_info(cat("No longer ready, but serving for another ", delay.count(), " s"));
  std::this_thread::sleep_until(after(steady_now(), delay));
}

bool Server::stop(TimePoint until) {
  stopping_ = true;
  cameras_.stop();
  const bool was_ready = pipeline_.ready();
  pipeline_.close();
  repository_.stop();
  grpc_.end_streams();
  // The ports stay open meanwhile, so that probes see a server that is alive and not ready.
  const bool drained = !was_ready || pipeline_.drain(until);
  grpc_.stop(until);
  http_.stop(until);
  return drained;
}

std::string Server::failure() const {
  if (!grpc_port_.accepting() || !http_port_.accepting()) {
    return "the server cannot accept connections. Raise its limit on open files";
  }
  for (const ModelHandle& model : pipeline_.models()) {
    if (std::string failure = model->device().failure(); !failure.empty()) return failure;
  }
  return "";
}

void Server::log_exposure() const {
  if (http_port_.is_loopback()) return;
  const bool encrypts = !options_.tls.certificate.empty();
  const bool authenticates = keys_.required() || !options_.tls.client_ca.empty();
  const char* anyone = options_.repository.allow_changes ? "use, load and unload" : "use";
  if (!encrypts && !authenticates) {
    log_warning(cat("Listening beyond loopback with neither TLS nor API keys, so anyone on the ",
                    "network can ", anyone, " the models. See --tls-cert and --api-keys"));
  } else if (!encrypts) {
    log_info("There is no TLS, so keys and images cross the network in the clear. See --tls-cert");
  } else if (!authenticates) {
    log_info(cat("Any client can ", anyone, " the models. See --api-keys and --tls-client-ca"));
  }
}

std::string Server::ready_message() const {
  const std::vector<ModelHandle> models = pipeline_.models();
  if (models.empty()) return "Ready, with no model yet. Add one to the repository as NAME/1/";
  std::vector<std::string> names;
  names.reserve(models.size());
  for (const ModelHandle& model : models) names.push_back(model->name);
  const bool tls = !options_.tls.certificate.empty();
  const bool mutual = !options_.tls.client_ca.empty();
  const std::string url = cat(tls ? "https://" : "http://", http_port_.local_address());
  const std::string curl = cat(
      "curl ", tls ? "--cacert ca.pem " : "", mutual ? "--cert client.pem --key client.key " : "",
      keys_.required() ? R"(-H "Authorization: Bearer $BOXCAR_API_KEY" )" : "");
  const std::string start =
      cat("Ready, serving ", join(names), ". Try one of these, and stop with Ctrl-C:\n  ", curl);

  const auto detector = std::ranges::find_if(
      models, [](const ModelHandle& model) { return model->signature().takes_images; });
  if (detector == models.end()) return cat(start, url, "/v2/models/", names[0]);
  if (!options_.cameras.cameras.empty()) {
    return cat(start, "-N ", url, "/v1/cameras/", options_.cameras.cameras[0].name, "/events\n  ",
               url, "/ in a browser");
  }
  const std::string& name = (*detector)->name;
  return cat(start, "--data-binary @photo.jpg ", url, "/v1/models/", name, "/detect\n",
             "  boxcar detect --server ", grpc_port_.local_address(), tls ? " --tls-ca ca.pem" : "",
             mutual ? " --tls-cert client.pem --tls-key client.key" : "",
             names.size() > 1 ? " --name " + name : "", " photo.jpg\n  ", url, "/ in a browser");
}

}  // namespace boxcar
