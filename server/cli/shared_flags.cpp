#include "server/cli/shared_flags.h"

#include <algorithm>

namespace boxcar {
namespace {

constexpr int kMostThreads = 1024;

}  // namespace

FlagGroup model_flags(ModelOptions& options) {
  return {
      "Model",
      {list_flag("--set", "KEY=VALUE", options.overrides,
                 "Set a model.yaml key to a YAML value; may be repeated"),
       switch_flag("--strict", options.strict, "Refuse to assume any setting"),
       integer_flag("--threads", options.threads, 1, kMostThreads,
                    "Cores to use [all that the container allows]"),
       text_flag("--device", "DEVICE", options.device,
                 "Where the model runs: cpu, cuda, cuda:N, cuda:0,1 or cuda:all"),
       text_flag("--precision", "TYPE", options.precision,
                 "Its arithmetic: f32, bf16, f16 (GPU), int8, or auto: int8 if it is quantized")}};
}

FlagGroup limit_flags(PipelineOptions& options) {
  return {"Limits",
          {bytes_flag("--max-image-bytes", options.max_image_bytes, "The largest image file"),
           integer_flag("--max-image-pixels", options.max_image_pixels, 1, int64_t{1} << 40U,
                        "The most pixels in an image"),
           integer_flag("--max-tiles", options.max_tiles, 1, int64_t{1} << 24U,
                        "The most tiles of an image"),
           bytes_flag("--max-memory", options.max_memory,
                      "Memory for images and activations [from the container's limit]")}};
}

FlagGroup batching_flags(BatchingOptions& options) {
  return {"Batching",
          {integer_flag("--max-batch-size", options.max_batch_size, 1, kLargestBatch,
                        "The most images in a batch"),
           duration_flag("--max-batch-wait", options.max_batch_wait,
                         "How long a batch waits for queued images to be decoded"),
           duration_flag("--max-batch-time", options.max_batch_time,
                         "A batch is kept small enough to run in this time"),
           integer_flag("--max-queue", options.max_queue, 1, kLongestQueue,
                        "Requests that may wait; more are refused"),
           integer_flag("--workers", options.workers, 1, kMostThreads,
                        "Batches that may run at once [from --threads]")}};
}

Flag trust_any_stream_flag(bool& trusts) {
  return switch_flag("--trust-any-stream", trusts,
                     "Do not check the certificate of an https, rtsps or rtmps URL");
}

Flag option_flag(const RequestOption& option, RequestOptions& options) {
  std::string name = cat("--", option.name);
  std::ranges::replace(name, '_', '-');
  if (const auto* on = std::get_if<RequestOption::Switch>(&option.member)) {
    return switch_flag(std::move(name), options.*(*on), option.flag_help);
  }
  return {std::move(name), option.flag_value, option.flag_help, "",
          [&option, &options](const std::string& text) { option.parse(text, options); }};
}

}  // namespace boxcar
