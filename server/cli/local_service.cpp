#include <utility>

#include "server/cli/image_service.h"
#include "server/pipeline/pipeline.h"

namespace boxcar {
namespace {

class LocalService final : public ImageService {
 public:
  LocalService(ModelHandle model, const PipelineOptions& options) : pipeline_(options) {
    pipeline_.start({std::move(model)});
  }

  Reply detect(Request request) override { return pipeline_.detect(std::move(request)); }
  // One running and one ready for each worker, and as many again behind a slow image.
  int concurrency() const override { return 4 * pipeline_.gauges().workers; }

 private:
  Pipeline pipeline_;
};

}  // namespace

std::unique_ptr<ImageService> local_service(ModelHandle model, const ModelOptions& options,
                                            PipelineOptions pipeline) {
  pipeline.threads = options.threads;
  pipeline.warm_up = false;
  return std::make_unique<LocalService>(std::move(model), pipeline);
}

}  // namespace boxcar
