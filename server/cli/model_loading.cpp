#include "server/cli/model_loading.h"

#include <malloc.h>

#include <future>
#include <iomanip>
#include <optional>
#include <utility>

#include "engine/base/error.h"
#include "engine/models/architecture.h"
#include "server/cli/log.h"
#include "server/cli/progress.h"
#include "server/devices/open_device.h"
#include "server/pipeline/machine.h"
#include "server/repository/load_checkpoint.h"

namespace boxcar {
namespace {

void log_assumptions(const Model& model) {
  std::vector<std::string> assumed;
  for (const auto& [key, setting] : model.info().settings.all()) {
    if (setting.source == Source::kAssumed) {
      assumed.push_back(key + "=" + abridge(setting.value.to_string(), 60));
    }
  }
  if (assumed.empty()) return;
  log_info(cat(model.name, ": assumed ", join(assumed, " "),
               "; if training differed, use --set or model.yaml"));
}

ModelHandle read_and_compile(const ModelSource& source, const ModelOptions& options) {
  const auto device = open_device(options.device, options.precision);
  Checkpoint checkpoint = read_model(source, options);
  return with_context(to_string(source), [&] {
    return std::make_shared<const Model>(
        source.name,
        std::make_unique<const Detector>(build_graph(std::move(checkpoint), options.strict),
                                         device->backend, thread_count(options)),
        device);
  });
}

}  // namespace

std::string abridge(std::string value, size_t most) {
  if (value.size() <= most) return value;
  const size_t comma = value.rfind(',', most);
  if (comma == std::string::npos) return value;
  return value.substr(0, comma) + ", ..." + value.back();
}

int thread_count(const ModelOptions& options) {
  return options.threads > 0 ? options.threads : available_cores();
}

Checkpoint read_model(const ModelSource& source, const ModelOptions& options) {
  std::optional<Progress> progress;
  const auto show = [&](const DownloadProgress& download) {
    if (download.ended) return progress.reset();
    if (!progress) {
      log_info(cat("downloading ", quote(download.file),
                   download.total > 0 ? ", " + format_bytes(download.total) : ""));
      progress.emplace("downloading", download.total, Progress::Unit::kBytes, download.done);
    }
    progress->update(download.done);
  };
  Checkpoint checkpoint = load_checkpoint(
      source, {options.overrides, thread_count(options), {show, log_info, options.cancelled}});
  for (const std::string& warning : checkpoint.warnings) log_warning(source.name + ": " + warning);
  return checkpoint;
}

ModelHandle load_model(const ModelSource& source, const ModelOptions& options) {
  const TimePoint start = steady_now();
  // On a thread of its own, so that its OpenMP team ends with it. While more team threads exist
  // than there are cores, even idle ones, libgomp has every team sleep between parallel loops.
  ModelHandle model =
      std::async(std::launch::async, [&] { return read_and_compile(source, options); }).get();
  malloc_trim(0);  // The file's tensors are packed and gone, but the heap would keep their pages.

  const DetectorInfo& info = model->info();
  const Device& device = *model->device;
  log_info(cat(model->name, ": loaded ", info.architecture, " with ", info.labels.size(),
               " labels in ", std::fixed, std::setprecision(1),
               Seconds(steady_now() - start).count(), " s (", device.name, ", ", device.hardware,
               ", ", to_string(device.precision), ")"));
  log_assumptions(*model);
  for (const std::string& warning : info.warnings) log_warning(model->name + ": " + warning);
  return model;
}

}  // namespace boxcar
