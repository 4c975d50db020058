#include <algorithm>
#include <filesystem>
#include <utility>

#include "preprocessing/decode/strips/strip_image.h"
#include "server/files/image_service.h"
#include "server/pipeline/decode_options.h"
#include "server/pipeline/image_model.h"
#include "server/pipeline/pipeline.h"

namespace boxcar {
namespace {

class LocalService final : public ImageService {
 public:
  LocalService(ImageModelHandle model, const PipelineOptions& options)
      : model_(std::move(model)), decoding_(decode_options(model_->info())), pipeline_(options) {
    pipeline_.start({model_});
  }

  Reply detect(Request request) override { return pipeline_.detect(std::move(request)); }
  // One running and one ready for each worker, and as many again behind a slow image.
  int concurrency() const override { return 4 * pipeline_.gauges().workers; }

  const std::vector<std::string>& labels() const override { return model_->info().labels; }
  bool first_label_is_class() const override { return model_->info().first_label_is_class; }
  Thresholds thresholds() const override {
    return {model_->info().score_threshold, model_->info().score_floor};
  }
  DecodeOptions decoding() const override { return decoding_; }

  size_t spare_memory() const override {
    const SchedulerGauges gauges = pipeline_.gauges();
    return gauges.memory_budget - std::min(gauges.memory_budget, gauges.memory_reserved);
  }

  size_t memory_for(std::string_view image) const override {
    const ImageHeader header = read_image_header(image, decoding_);
    // The pipeline refuses it, without a plan for its size.
    if (int64_t{header.size.width} * header.size.height > pipeline_.options().max_image_pixels) {
      return 0;
    }
    const SchedulerGauges gauges = pipeline_.gauges();
    const Recipe recipe = model_->recipe_for(header.size);
    return image.size() + header.decode_bytes +
           model_->job_for(recipe, {gauges.cores, gauges.memory_budget}).workspace;
  }

  std::shared_ptr<StripImage> open_strips(const std::string& file,
                                          const RequestOptions& options) const override {
    std::error_code error;
    const size_t bytes = std::filesystem::file_size(file, error);  // A pipe has none.
    if (error || model_->tiling_for(options).side == 0) return nullptr;
    const PipelineOptions& limits = pipeline_.options();
    const Size size = read_image_size(file, decoding_);
    const bool fits = bytes <= limits.max_image_bytes &&
                      int64_t{size.width} * size.height <= limits.max_image_pixels;
    return fits ? nullptr : std::make_shared<StripImage>(file, decoding_);
  }

 private:
  ImageModelHandle model_;
  DecodeOptions decoding_;
  Pipeline pipeline_;
};

}  // namespace

std::unique_ptr<ImageService> local_service(ImageModelHandle model, int threads,
                                            PipelineOptions pipeline) {
  pipeline.threads = threads;
  pipeline.warm_up = false;
  return std::make_unique<LocalService>(std::move(model), pipeline);
}

}  // namespace boxcar
