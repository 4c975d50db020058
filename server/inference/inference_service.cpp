#include "server/inference/inference_service.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>

#include "server/inference/infer_format.h"
#include "server/inference/parameters.h"
#include "server/inference/signature.h"

namespace boxcar {
namespace {

using inference::ModelInferResponse;

constexpr size_t kMostWaitingListings = 256;

void check_repository_name(const std::string& name) {
  require(name.empty(), "there is one repository, so leave repository_name empty");
}

/// The outputs that the message asks for, as indices into InferFormat::outputs().
std::vector<size_t> wanted_outputs(const inference::ModelInferRequest& message,
                                   const Model& model) {
  std::vector<std::string> names;
  for (const WirePort& port : format_of(model).outputs(model)) names.push_back(port.name);
  std::vector<size_t> wanted(message.outputs().empty() ? names.size() : 0);
  std::iota(wanted.begin(), wanted.end(), 0);
  for (const auto& output : message.outputs()) {
    for (const char* extension : {"shared_memory_region", "classification"}) {
      if (output.parameters().count(extension) == 0) continue;
      fail(Code::kUnsupported, "the output ", quote(output.name()), " asks for ", extension,
           ", which Boxcar does not have; ask for the tensor itself");
    }
    const size_t index = std::ranges::find(names, output.name()) - names.begin();
    require(index < names.size(), "the model has no output ", quote(output.name()), "; it has ",
            join_some(names));
    require(std::ranges::count(wanted, index) == 0, "the output ", quote(output.name()),
            " is asked for twice");
    wanted.push_back(index);
  }
  return wanted;
}

void write_outputs(const Model& model, const std::vector<size_t>& wanted,
                   const std::vector<Reply>& replies, inference::ModelInferResponse& response) {
  for (const size_t index : wanted) {
    WireOutput written = format_of(model).write(model, index, replies);
    auto& output = *response.add_outputs();
    output.set_name(written.port.name);
    output.set_datatype(written.port.datatype);
    output.mutable_shape()->Add(written.port.shape.begin(), written.port.shape.end());
    response.add_raw_output_contents(std::move(written.raw));
  }
}

/// Collects the replies to one call's images. The first to fail cancels the others.
class Gathering {
 public:
  Gathering(ModelHandle model, std::vector<size_t> wanted, ModelInferResponse response,
            size_t count, const std::stop_token& cancelled,
            InferenceService::Done<ModelInferResponse> done)
      : model_(std::move(model)),
        wanted_(std::move(wanted)),
        response_(std::move(response)),
        done_(std::move(done)),
        replies_(count),
        missing_(count),
        on_cancel_(cancelled, [stop = stop_]() mutable { stop.request_stop(); }) {}

  std::stop_token token() const { return stop_.get_token(); }

  void add(size_t index, Reply reply) {
    std::unique_lock lock(mutex_);
    const bool fails_call = reply.error && !error_;
    if (fails_call) {
      error_ = Error(reply.error->code(), cat(replies_.size() > 1 ? cat("image ", index, ": ") : "",
                                              reply.error->what()));
    }
    replies_[index] = std::move(reply);
    const bool is_last = --missing_ == 0;
    lock.unlock();
    if (fails_call) stop_.request_stop();
    if (!is_last) return;
    if (!error_) error_ = error_of([&] { write_outputs(*model_, wanted_, replies_, response_); });
    replies_.clear();
    model_.reset();
    done_(std::move(response_), error_);
  }

 private:
  ModelHandle model_;
  const std::vector<size_t> wanted_;
  ModelInferResponse response_;
  const InferenceService::Done<ModelInferResponse> done_;

  std::mutex mutex_;
  std::vector<Reply> replies_;
  size_t missing_;
  std::optional<Error> error_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> on_cancel_;
};

}  // namespace

InferenceService::InferenceService(Pipeline& pipeline, Repository& repository,
                                   const Statistics& statistics, Options options)
    : pipeline_(pipeline),
      repository_(repository),
      statistics_(statistics),
      options_(std::move(options)) {}

inference::ServerMetadataResponse InferenceService::server_metadata() const {
  inference::ServerMetadataResponse metadata;
  metadata.set_name("boxcar");
  metadata.set_version(options_.version);
  for (const char* extension : {"binary_tensor_data", "model_configuration", "model_repository",
                                "parameters", "schedule_policy", "statistics"}) {
    metadata.add_extensions(extension);
  }
  return metadata;
}

bool InferenceService::model_ready(const std::string& name, const std::string& version) const {
  return !error_of([&] { pipeline_.find_model(name, version); });
}

inference::ModelMetadataResponse InferenceService::model_metadata(
    const std::string& name, const std::string& version) const {
  return metadata_of(*pipeline_.find_model(name, version));
}

inference::ModelConfig InferenceService::model_config(const std::string& name,
                                                      const std::string& version) const {
  return config_of(*pipeline_.find_model(name, version), pipeline_.options().batching,
                   pipeline_.gauges().workers);
}

inference::ModelStatisticsResponse InferenceService::statistics(const std::string& name,
                                                                const std::string& version) const {
  inference::ModelStatisticsResponse response;
  for (const ModelHandle& model :
       name.empty() ? pipeline_.models() : std::vector{pipeline_.find_model(name, version)}) {
    statistics_.report(*model, *response.add_model_stats());
  }
  return response;
}

void InferenceService::infer(inference::ModelInferRequest message, const Caller& caller,
                             const Done<ModelInferResponse>& done) const {
  Request common;
  std::vector<Request> requests;
  std::vector<size_t> wanted;
  const auto refusal = error_of([&] {
    check_id(message.id());
    common.id = message.id();
    common.pinned = pipeline_.find_model(message.model_name(), message.model_version());
    const InferFormat& format = format_of(*common.pinned);
    check_parameter_names(message, format.parameter_names());
    read_parameters(message.parameters(), common);
    common.belongs_to(caller);
    wanted = wanted_outputs(message, *common.pinned);
    // More than the queue holds would be refused however often they were sent.
    const int queue = pipeline_.options().batching.max_queue;
    requests = format.read(message, common,
                           std::min({options_.max_request_images, queue,
                                     common.pinned->batching.max_queue.value_or(queue)}));
  });
  if (refusal) return done(refuse(message, caller, *refusal), refusal);

  ModelInferResponse response;
  response.set_id(message.id());
  response.set_model_name(common.pinned->name);
  response.set_model_version(std::to_string(common.pinned->version));
  const auto gathering =
      std::make_shared<Gathering>(common.pinned, std::move(wanted), std::move(response),
                                  requests.size(), caller.cancelled, done);
  for (size_t i = 0; i < requests.size(); ++i) {
    requests[i].cancelled = gathering->token();
    pipeline_.submit(std::move(requests[i]),
                     [gathering, i](Reply reply) { gathering->add(i, std::move(reply)); });
  }
}

ModelInferResponse InferenceService::refuse(const inference::ModelInferRequest& message,
                                            const Caller& caller, const Error& error) const {
  Request request{.call = caller.call};
  error_of([&] {
    check_id(message.id());
    request.id = message.id();
    request.pinned = pipeline_.find_model(message.model_name());
  });
  const Reply reply = pipeline_.refuse(request, error);
  ModelInferResponse response;
  response.set_id(reply.id);
  response.set_model_name(reply.model);
  return response;
}

void InferenceService::index(const inference::RepositoryIndexRequest& message,
                             const Done<inference::RepositoryIndexResponse>& done) {
  const auto refusal = error_of([&] {
    check_repository_name(message.repository_name());
    if (lister_.waiting() >= kMostWaitingListings) {
      fail(Code::kResourceExhausted, "too many calls are waiting for the index; retry later");
    }
  });
  if (refusal) return done({}, refusal);
  lister_.post([this, only_ready = message.ready(), done] {
    inference::RepositoryIndexResponse response;
    const auto error = error_of([&] {
      for (const Repository::Row& row : repository_.index()) {
        if (only_ready && row.state != std::string_view("READY")) continue;
        auto& model = *response.add_models();
        model.set_name(row.name);
        model.set_version(row.version);
        model.set_state(row.state);
        model.set_reason(row.reason);
      }
    });
    done(std::move(response), error);
  });
}

void InferenceService::load(const inference::RepositoryModelLoadRequest& message,
                            const Caller& caller, const Repository::Done& done) const {
  if (!message.parameters().empty()) {
    return done(Error(Code::kUnsupported,
                      "a call cannot bring a model's files or config; put them in the repository"));
  }
  change(Repository::Change::kLoad, message.repository_name(), message.model_name(), caller, done);
}

void InferenceService::unload(const inference::RepositoryModelUnloadRequest& message,
                              const Caller& caller, const Repository::Done& done) const {
  change(Repository::Change::kUnload, message.repository_name(), message.model_name(), caller,
         done);
}

void InferenceService::change(Repository::Change change, const std::string& repository,
                              const std::string& name, const Caller& caller,
                              const Repository::Done& done) const {
  if (const auto error = error_of([&] { check_repository_name(repository); })) return done(error);
  repository_.request(change, name, [=, call = caller.call](const std::optional<Error>& error) {
    LogFields fields = call->fields();
    if (is_model_name(name)) fields.emplace_back("model", name);
    if (error) fields.emplace_back("error", error->what());
    log_event(LogLevel::kInfo, change == Repository::Change::kLoad ? "load" : "unload", fields);
    done(error);
  });
}

inference::TraceSettingResponse InferenceService::trace_setting(
    const inference::TraceSettingRequest& message) {
  for (const auto& [name, values] : message.settings()) {
    for (const std::string& value : values.value()) {
      if (name != "trace_level" || value == "OFF") continue;
      fail(Code::kUnsupported,
           "Triton's tracing is not there; send a traceparent header, and see --log-requests");
    }
  }
  inference::TraceSettingResponse response;
  (*response.mutable_settings())["trace_level"].add_value("OFF");
  return response;
}

inference::LogSettingsResponse InferenceService::log_settings(bool changes) {
  if (changes) {
    fail(Code::kUnsupported, "a call cannot change the log; see --log-format and --log-requests");
  }
  inference::LogSettingsResponse response;
  auto& settings = *response.mutable_settings();
  for (const char* level : {"log_info", "log_warning", "log_error"})
    settings[level].set_bool_param(true);
  settings["log_verbose_level"].set_uint32_param(0);
  return response;
}

void InferenceService::register_shared_memory() {
  fail(Code::kUnsupported, "there is no shared memory; send the data in the request");
}

}  // namespace boxcar
