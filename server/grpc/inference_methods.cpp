// inference.GRPCInferenceService.

#include <utility>

#include "server/grpc/method.h"
#include "server/inference/parameters.h"

namespace boxcar {
namespace {

using namespace inference;

Answer unary_answer(const ModelInferResponse& response, const std::optional<Error>& error) {
  return {response.SerializeAsString(), error};
}

Answer stream_answer(ModelInferResponse response, const std::optional<Error>& error) {
  auto& parameters = *response.mutable_parameters();
  parameters["triton_final_response"].set_bool_param(true);
  if (error && error->code() == Code::kDropped) parameters["dropped"].set_bool_param(true);
  ModelStreamInferResponse wrapped;
  if (error) wrapped.set_error_message(error->what());
  *wrapped.mutable_infer_response() = std::move(response);
  return {wrapped.SerializeAsString(), error};
}

template <class ToAnswer>
Reader infer_reader(const InferenceService& service, ToAnswer to_answer) {
  return reader_of<ModelInferRequest>(
      [&service, to_answer](ModelInferRequest& message, const Caller& caller,
                            const std::optional<Error>& refusal, const Respond& respond) {
        if (refusal) return respond(to_answer(service.refuse(message, caller, *refusal), refusal));
        service.infer(std::move(message), caller,
                      [=](ModelInferResponse&& response, const auto& error) {
                        respond(to_answer(std::move(response), error));
                      });
      },
      [](const ModelInferRequest& message) {
        return is_switched_on(message.parameters(), "latest_only");
      });
}

Reader index_reader(InferenceService& service) {
  return reader_of<RepositoryIndexRequest>(
      [&service](const auto& message, const Caller&, const auto& refusal, const Respond& respond) {
        if (refusal) return respond({.error = refusal});
        service.index(message, [respond](const auto& response, const auto& error) {
          respond({response.SerializeAsString(), error});
        });
      });
}

template <class Message, class Change>
Reader change_reader(const InferenceService& service, Change change) {
  return reader_of<Message>([&service, change](const Message& message, const Caller& caller,
                                               const auto& refusal, const Respond& respond) {
    if (refusal) return respond({.error = refusal});
    (service.*change)(message, caller, [respond](const auto& error) { respond({.error = error}); });
  });
}

/// Every message about shared memory is empty, so one type stands for them all.
void add_shared_memory(std::vector<Method>& methods) {
  using Empty = SystemSharedMemoryStatusRequest;
  const Reader nothing = quick_reader<Empty>([](auto&) { return Empty(); });
  const Reader refusing =
      quick_reader<Empty>([](auto&) -> Empty { InferenceService::register_shared_memory(); });
  for (const std::string kind : {"System", "Cuda"}) {
    methods.push_back({kind + "SharedMemoryStatus", Right::kUse, nothing});
    methods.push_back({kind + "SharedMemoryRegister", Right::kUse, refusing});
    methods.push_back({kind + "SharedMemoryUnregister", Right::kUse, nothing});
  }
}

}  // namespace

ServiceMethods inference_methods(const Services& services) {
  InferenceService& service = services.inference;
  const auto live = [&](auto&) {
    ServerLiveResponse response;
    response.set_live(services.failure().empty());
    return response;
  };
  const auto ready = [&](auto&) {
    ServerReadyResponse response;
    response.set_ready(services.ready() && services.failure().empty());
    return response;
  };
  const auto model_ready = [&](auto& asked) {
    ModelReadyResponse response;
    response.set_ready(service.model_ready(asked.name(), asked.version()));
    return response;
  };
  const auto config = [&](auto& asked) {
    ModelConfigResponse response;
    *response.mutable_config() = service.model_config(asked.name(), asked.version());
    return response;
  };
  const auto server_metadata = [&](auto&) { return service.server_metadata(); };
  const auto metadata = [&](auto& asked) {
    return service.model_metadata(asked.name(), asked.version());
  };
  const auto statistics = [&](auto& asked) {
    return service.statistics(asked.name(), asked.version());
  };
  const auto log = [](auto& asked) {
    return InferenceService::log_settings(!asked.settings().empty());
  };

  using enum Right;
  std::vector<Method> methods = {
      {"ServerLive", kNone, quick_reader<ServerLiveRequest>(live)},
      {"ServerReady", kNone, quick_reader<ServerReadyRequest>(ready)},
      {"ModelReady", kUse, quick_reader<ModelReadyRequest>(model_ready)},
      {"ServerMetadata", kUse, quick_reader<ServerMetadataRequest>(server_metadata)},
      {"ModelMetadata", kUse, quick_reader<ModelMetadataRequest>(metadata)},
      {"ModelInfer", kUse, infer_reader(service, unary_answer)},
      {"ModelStreamInfer", kUse, infer_reader(service, stream_answer), Method::Kind::kStream},
      {"ModelConfig", kUse, quick_reader<ModelConfigRequest>(config)},
      {"ModelStatistics", kUse, quick_reader<ModelStatisticsRequest>(statistics)},
      {"RepositoryIndex", kUse, index_reader(service)},
      {"RepositoryModelLoad", kChangeModels,
       change_reader<RepositoryModelLoadRequest>(service, &InferenceService::load)},
      {"RepositoryModelUnload", kChangeModels,
       change_reader<RepositoryModelUnloadRequest>(service, &InferenceService::unload)},
      {"TraceSetting", kUse, quick_reader<TraceSettingRequest>(InferenceService::trace_setting)},
      {"LogSettings", kUse, quick_reader<LogSettingsRequest>(log)}};
  add_shared_memory(methods);
  return {"inference.GRPCInferenceService", std::move(methods)};
}

}  // namespace boxcar
