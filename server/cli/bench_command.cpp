#include <fstream>

#include "server/base/progress.h"
#include "server/cli/bench_report.h"
#include "server/cli/commands.h"
#include "server/cli/json_reports.h"
#include "server/cli/shared_flags.h"
#include "server/files/files.h"
#include "server/pipeline/pipeline.h"

namespace boxcar {
namespace {

constexpr const char* kDetails = R"(
Times encoded bytes to boxes, one image at a time, through the server's own pipeline. Each image
runs once untimed first.

Examples:
  boxcar bench checkpoint.pth photo.jpg
  boxcar bench checkpoint.pth photo.jpg --profile --threads 4
  boxcar bench hf:facebook/detr-resnet-50 photos/ --runs 3 --json)";

struct BenchOptions {
  std::string model;
  std::vector<std::string> images;
  int runs = 10;
  bool profile = false;
  bool json = false;
  ModelOptions loading;
  PipelineOptions pipeline;
};

/// Not getrusage's, which starts at that of the process that ran this one. 0 without /proc.
size_t peak_memory() {
  std::ifstream status("/proc/self/status");
  size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

int bench(BenchOptions options) {
  const std::vector<std::string> files = list_images(options.images);
  std::vector<std::string> images;
  images.reserve(files.size());
  for (const std::string& file : files) {
    images.push_back(read_file(file, options.pipeline.max_image_bytes));
  }

  const TimePoint start = steady_now();
  const ModelHandle model = load_detector(resolve_model(options.model), options.loading);
  options.pipeline.threads = thread_count(options.loading);
  options.pipeline.warm_up = false;
  Pipeline pipeline(options.pipeline);
  pipeline.start({model});
  BenchReport report{.model = model,
                     .instruction_set = model->device().hardware,
                     .threads = options.pipeline.threads,
                     .images = images.size(),
                     .runs = options.runs,
                     .load = steady_now() - start};

  Progress progress("timing", (options.runs + 1) * images.size());
  Profiler profiler;
  for (int run = 0, done = 0; run <= options.runs; ++run) {
    const bool warm = run > 0;
    for (size_t i = 0; i < images.size(); ++i) {
      const TimePoint sent = steady_now();
      Reply reply = pipeline.detect(
          {.image = images[i], .profiler = warm && options.profile ? &profiler : nullptr});
      // The caller's view, which includes the hand-over between threads.
      reply.timings.total = steady_now() - sent;
      if (reply.error) fail(reply.error->code(), quote(files[i]), ": ", reply.error->what());
      if (done == 0) report.first = reply.timings.total;
      if (run == 1) report.detections += reply.detections.size();
      if (warm) report.samples.push_back(reply.timings);
      progress.update(++done);
    }
  }
  progress.erase();

  report.operators = profiler.operators();
  report.peak_memory = peak_memory();
  print(options.json ? to_json(report) : to_text(report));
  return 0;
}

}  // namespace

Command bench_command() {
  const auto options = std::make_shared<BenchOptions>();
  return {
      .name = "bench",
      .summary = "Time a model, and see where the time goes",
      .details = cat(kModelHelp, kDetails),
      .groups = {{"Options",
                  {required(text_flag("MODEL", "", options->model, "The model to time")),
                   required(list_flag("IMAGE", "", options->images,
                                      "Image files, and folders to search for them")),
                   integer_flag("--runs", options->runs, 1, 1'000'000, "Timed runs of each image"),
                   switch_flag("--profile", options->profile,
                               "Add each operator's kernel, time and speed"),
                   switch_flag("--json", options->json, "Print one JSON object")}},
                 model_flags(options->loading),
                 limit_flags(options->pipeline)},
      .run = [options] { return bench(*options); }};
}

}  // namespace boxcar
