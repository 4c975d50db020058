// /v2: the Open Inference Protocol.

#include <utility>

#include "server/base/json.h"
#include "server/base/parsing.h"
#include "server/http/infer_body.h"
#include "server/http/message_json.h"
#include "server/http/route.h"

namespace boxcar {
namespace {

/// More JSON than this would hold up the network's thread or a worker for over a millisecond.
constexpr size_t kQuickJsonBytes = size_t{32} << 10U;
constexpr size_t kSlackForJson = size_t{1} << 20U;

HttpResponse to_response(const google::protobuf::Message& message) {
  return {.body = to_json(message) + '\n'};
}

HttpResponse to_response(const std::optional<Error>& error) {
  return error ? error_response(*error) : HttpResponse{.body = "{}\n"};
}

/// One POST to /infer, from its body on.
struct Inference {
  void read(Body body) const {
    InferBody parsed;
    const auto error = error_of([&] {
      check_wanted();
      parsed =
          read_infer_body(std::move(body.bytes), json_bytes,
                          *services.pipeline.find_model(names.model_name(), names.model_version()));
    });
    if (error) {
      services.inference.refuse(names, caller, *error);
      return done(error_response(*error));
    }
    share->resize(0);
    parsed.message.MergeFrom(names);
    services.inference.infer(
        std::move(parsed.message), caller,
        [self = *this, binary = parsed.binary](auto response, const auto& failure) {
          failure ? self.done(error_response(*failure)) : self.write(std::move(response), binary);
        });
  }

  void write(inference::ModelInferResponse response, const BinaryOutputs& binary) const {
    size_t in_json = 0;
    for (int i = 0; i < response.outputs_size(); ++i) {
      if (!binary.has(response.outputs(i).name()))
        in_json += response.raw_output_contents(i).size();
    }
    share->resize(response.ByteSizeLong());
    auto work = [self = *this, response = std::move(response), binary] {
      HttpResponse answer;
      const auto error = error_of([&] {
        self.check_wanted();
        answer = write_infer_body(response, binary);
      });
      if (error && error->code() != Code::kCancelled) {
        log_event(LogLevel::kWarning, cat("could not send an answer: ", error->what()),
                  self.caller.call->fields());
      }
      self.done(error ? error_response(*error) : std::move(answer));
    };
    in_json <= kQuickJsonBytes ? work() : json_thread.post(std::move(work));
  }

  void check_wanted() const {
    if (caller.cancelled.stop_requested()) fail(Code::kCancelled, "the request was cancelled");
  }

  const Services& services;
  SideThread& json_thread;
  inference::ModelInferRequest names;
  std::optional<size_t> json_bytes;
  Caller caller;
  Pending::Done done;
  std::shared_ptr<BufferShare> share;  ///< For the body, and then for the answer.
};

Routed infer(const Services& services, SideThread& json_thread, const Match& match) {
  Inference call{services, json_thread};
  call.names.set_model_name(match.part("model"));
  bool takes_images = false;
  const auto error = error_of([&] {
    const ModelHandle model =
        services.pipeline.find_model(match.part("model"), match.part("version"));
    call.names.set_model_name(model->name);
    call.names.set_model_version(match.part("version"));
    takes_images = model->signature().takes_images;
    check_body_is_bare(match.head);
    require(match.query.empty(), "this route reads no query, and got ", quote(match.query),
            "; put options in the body's \"parameters\"");
    if (!match.head.has("inference-header-content-length")) return;
    call.json_bytes = with_context("Inference-Header-Content-Length", [&] {
      return parse_integer(match.head.header("inference-header-content-length"), 0,
                           kMaxInferJsonBytes);
    });
  });
  const auto refuse = [&services, names = call.names, record = match.call](const Error& reason) {
    services.inference.refuse(names, {record}, reason);
    return error_response(reason);
  };
  if (error) return refuse(*error);

  const auto run = [call](Body body, const Caller& caller, const Pending::Done& done) mutable {
    call.caller = caller;
    call.done = done;
    call.share = body.share;
    if (call.json_bytes.value_or(body.bytes.size()) <= kQuickJsonBytes)
      return call.read(std::move(body));
    call.json_thread.post([call, body = std::move(body)]() mutable { call.read(std::move(body)); });
  };
  if (!call.json_bytes) {
    return Pending{run, kMaxInferJsonBytes, "Send large tensors and images as binary data", true,
                   refuse};
  }
  const PipelineOptions& limits = services.pipeline.options();
  return Pending{run,
                 (takes_images ? limits.max_image_bytes : limits.max_tensor_bytes) + kSlackForJson,
                 takes_images ? "Send fewer or smaller images, or raise --max-image-bytes"
                              : "Send less at once, or raise --max-tensor-bytes",
                 true, refuse};
}

/// A POST whose body is a small JSON object, or empty. `answer(body, caller, done)` may throw.
template <class Answer>
Pending with_body(Answer answer) {
  return {[answer](const Body& body, const Caller& caller, const Pending::Done& done) {
    const auto error = error_of([&] { answer(parse_small_body(body.bytes), caller, done); });
    if (error) done(error_response(*error));
  }};
}

void add_model_routes(const Services& services, SideThread& json_thread, const std::string& model,
                      std::vector<Route>& routes) {
  const InferenceService& service = services.inference;
  const auto get = [&](const char* end, auto method) {
    routes.push_back({"GET", model + end, Right::kUse, [&service, method](const Match& match) {
                        return to_response(
                            (service.*method)(match.part("model"), match.part("version")));
                      }});
  };
  get("", &InferenceService::model_metadata);
  get("/config", &InferenceService::model_config);
  get("/stats", &InferenceService::statistics);
  routes.push_back({"GET", model + "/ready", Right::kUse, [&](const Match& match) {
                      const ModelHandle found =
                          services.pipeline.find_model(match.part("model"), match.part("version"));
                      const Datum body = Datum::map(
                          {"name", "ready"}, {Datum::string(found->name), Datum::boolean(true)});
                      return HttpResponse{.body = datum_json(body) + '\n'};
                    }});
  routes.push_back({"POST", model + "/infer", Right::kUse,
                    [&](const Match& match) { return infer(services, json_thread, match); }});
}

void add_repository_routes(InferenceService& service, std::vector<Route>& routes) {
  const auto index = [&](const SmallBody& body, const Caller&, const Pending::Done& done) {
    inference::RepositoryIndexRequest message;
    message.set_ready(body.ready);
    service.index(message, [done](const auto& response, const auto& error) {
      done(error ? error_response(*error)
                 : HttpResponse{.body = field_json(response, "models") + '\n'});
    });
  };
  const auto load = [&](const Match& match) {
    return with_body([&, name = match.part("model")](const SmallBody& body, const Caller& caller,
                                                     const Pending::Done& done) {
      inference::RepositoryModelLoadRequest message;
      message.set_model_name(name);
      for (const std::string& parameter : body.parameters)
        (*message.mutable_parameters())[parameter];
      service.load(message, caller, [done](const auto& error) { done(to_response(error)); });
    });
  };
  const auto unload = [&](const Match& match) {
    return with_body([&, name = match.part("model")](const SmallBody&, const Caller& caller,
                                                     const Pending::Done& done) {
      inference::RepositoryModelUnloadRequest message;
      message.set_model_name(name);
      service.unload(message, caller, [done](const auto& error) { done(to_response(error)); });
    });
  };
  routes.push_back({"POST", "/v2/repository/index", Right::kUse,
                    [index](const Match&) { return with_body(index); }});
  routes.push_back({"POST", "/v2/repository/models/{model}/load", Right::kChangeModels, load});
  routes.push_back({"POST", "/v2/repository/models/{model}/unload", Right::kChangeModels, unload});
}

void add_shared_memory_routes(const std::string& kind, std::vector<Route>& routes) {
  const auto none = [](const Match&) { return HttpResponse{.body = "[]\n"}; };
  const auto nothing = [](const Match&) { return HttpResponse{.body = "{}\n"}; };
  for (const std::string& start : {kind, kind + "/region/{region}"}) {
    routes.push_back({"GET", start + "/status", Right::kUse, none});
    routes.push_back({"POST", start + "/unregister", Right::kUse, nothing});
  }
  routes.push_back({"POST", kind + "/region/{region}/register", Right::kUse,
                    [](const Match&) -> Routed { InferenceService::register_shared_memory(); }});
}

void add_settings_routes(std::vector<Route>& routes) {
  const auto trace = [](const SmallBody& body, const Caller&, const Pending::Done& done) {
    inference::TraceSettingRequest message;
    for (const std::string& level : body.trace_levels)
      (*message.mutable_settings())["trace_level"].add_value(level);
    done({.body = settings_json(InferenceService::trace_setting(message)) + '\n'});
  };
  const auto log = [](const SmallBody& body, const Caller&, const Pending::Done& done) {
    done({.body = settings_json(InferenceService::log_settings(!body.empty)) + '\n'});
  };
  for (const char* method : {"GET", "POST"}) {
    for (const char* path : {"/v2/trace/setting", "/v2/models/{model}/trace/setting"}) {
      routes.push_back(
          {method, path, Right::kUse, [trace](const Match&) { return with_body(trace); }});
    }
    routes.push_back(
        {method, "/v2/logging", Right::kUse, [log](const Match&) { return with_body(log); }});
  }
}

}  // namespace

std::vector<Route> inference_routes(const Services& services, SideThread& json_thread) {
  InferenceService& service = services.inference;
  std::vector<Route> routes = {
      {"GET", "/v2", Right::kUse,
       [&](const Match&) { return to_response(service.server_metadata()); }},
      {"GET", "/v2/models/stats", Right::kUse,
       [&](const Match&) { return to_response(service.statistics("", "")); }}};
  add_model_routes(services, json_thread, "/v2/models/{model}", routes);
  add_model_routes(services, json_thread, "/v2/models/{model}/versions/{version}", routes);
  add_repository_routes(service, routes);
  add_shared_memory_routes("/v2/systemsharedmemory", routes);
  add_shared_memory_routes("/v2/cudasharedmemory", routes);
  add_settings_routes(routes);
  return routes;
}

}  // namespace boxcar
