#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "preprocessing/decode/decode.h"
#include "server/pipeline/image_model.h"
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

  /// The model's, by label id.
  virtual const std::vector<std::string>& labels() const = 0;
  /// As DetectorInfo has it.
  virtual bool first_label_is_class() const = 0;
  struct Thresholds {
    float usual = 0;  ///< For a request that gives none.
    float least = 0;  ///< The lowest that a request may give.
  };
  virtual Thresholds thresholds() const = 0;
  /// How to decode an image as the model sees it, as far as that is known here.
  virtual DecodeOptions decoding() const = 0;

  /// What is unused of this process's memory budget, at this moment.
  virtual size_t spare_memory() const = 0;
  /// What an image takes of it, in detect() or decoded afterwards. Fails on a bad header.
  virtual size_t memory_for(std::string_view image) const = 0;

  /// Opens a file that has tiles and is past the limits on a whole image. Null for any other, and
  /// for a server, which takes whole images only. Fails if it cannot be read in strips.
  virtual std::shared_ptr<StripImage> open_strips(const std::string& /*file*/,
                                                  const RequestOptions& /*options*/) const {
    return nullptr;
  }
};

/// Runs `model` here, with no warm-up.
std::unique_ptr<ImageService> local_service(ImageModelHandle model, int threads,
                                            PipelineOptions pipeline);

}  // namespace boxcar
