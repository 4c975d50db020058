#pragma once

#include <functional>
#include <optional>
#include <string>

#include "inference/inference.pb.h"
#include "server/base/side_thread.h"
#include "server/inference/statistics.h"
#include "server/pipeline/pipeline.h"
#include "server/repository/repository.h"

namespace boxcar {

/// What the Open Inference Protocol's calls mean, for gRPC and REST alike. Thread-safe.
///
/// A method that returns its answer fails by throwing. One that takes `done` never throws, and
/// calls that once, on any thread.
class InferenceService {
 public:
  template <class Message>
  using Done = std::function<void(Message, std::optional<Error>)>;

  struct Options {
    std::string version;
    int max_request_images = 64;
  };

  InferenceService(Pipeline& pipeline, Repository& repository, const Statistics& statistics,
                   Options options);

  inference::ServerMetadataResponse server_metadata() const;
  bool model_ready(const std::string& name, const std::string& version) const;
  inference::ModelMetadataResponse model_metadata(const std::string& name,
                                                  const std::string& version) const;
  inference::ModelConfig model_config(const std::string& name, const std::string& version) const;
  /// An empty name is every model.
  inference::ModelStatisticsResponse statistics(const std::string& name,
                                                const std::string& version) const;

  /// Even with an error, the response has the request's id.
  void infer(inference::ModelInferRequest message, const Caller& caller,
             const Done<inference::ModelInferResponse>& done) const;
  /// The answer to a request that is not to run.
  inference::ModelInferResponse refuse(const inference::ModelInferRequest& message,
                                       const Caller& caller, const Error& error) const;

  void index(const inference::RepositoryIndexRequest& message,
             const Done<inference::RepositoryIndexResponse>& done);
  void load(const inference::RepositoryModelLoadRequest& message, const Caller& caller,
            const Repository::Done& done) const;
  void unload(const inference::RepositoryModelUnloadRequest& message, const Caller& caller,
              const Repository::Done& done) const;

  static inference::TraceSettingResponse trace_setting(
      const inference::TraceSettingRequest& message);
  static inference::LogSettingsResponse log_settings(bool changes);
  [[noreturn]] static void register_shared_memory();

 private:
  void change(Repository::Change change, const std::string& repository, const std::string& name,
              const Caller& caller, const Repository::Done& done) const;

  Pipeline& pipeline_;
  Repository& repository_;
  const Statistics& statistics_;
  const Options options_;
  SideThread lister_{"boxcar-index"};
};

}  // namespace boxcar
