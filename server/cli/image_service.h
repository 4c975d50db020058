#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/cli/model_loading.h"
#include "server/pipeline/pipeline_options.h"

namespace boxcar {

/// Somewhere that a command can send images: a pipeline in this process, or a server. Thread-safe.
class ImageService {
 public:
  virtual ~ImageService() = default;

  /// Waits for the reply. A failure is the reply's `error`.
  virtual Reply detect(Request request) = 0;
  /// How many requests at once keep it busy.
  virtual int concurrency() const = 0;
};

/// Runs `model` here, with no warm-up.
std::unique_ptr<ImageService> local_service(ModelHandle model, const ModelOptions& options,
                                            PipelineOptions pipeline);

struct RemoteOptions {
  std::string address;  ///< HOST:PORT.
  std::string model;
  bool tls = false;  ///< Any of the next three files turns it on too.
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::string api_key_file;  ///< Without it, the key is BOXCAR_API_KEY, if that is set.

  bool operator==(const RemoteOptions&) const = default;
};

/// Calls a server over gRPC. Fails if it does not answer, or has no such model.
std::unique_ptr<ImageService> remote_service(const RemoteOptions& options);

}  // namespace boxcar
