#include "server/cli/model_loading.h"

#include <malloc.h>

#include <future>
#include <iomanip>
#include <optional>
#include <utility>

#include "engine/base/error.h"
#include "engine/models/checkpoint/quantized_file.h"
#include "engine/models/detector_graph.h"
#include "server/base/log.h"
#include "server/cli/progress.h"
#include "server/devices/open_device.h"
#include "server/pipeline/machine.h"
#include "server/repository/load_checkpoint.h"

namespace boxcar {
namespace {

std::string describe(const Model& model) {
  if (model.detector) return cat(" with ", model.info().labels.size(), " labels");
  return cat(", which takes ", to_string(model.graph->inputs()), " and is ",
             model.graph->batches() ? "" : "not ", "batched,");
}

std::shared_ptr<Model> compile_built(const ModelSource& source, DetectorGraph built,
                                     const DeviceHandle& device, const ModelOptions& options) {
  return std::make_shared<Model>(
      source.name,
      std::make_unique<const Detector>(std::move(built), device->backend, thread_count(options)),
      device, source.version);
}

std::shared_ptr<Model> compile_graph(const ModelSource& source, OnnxModel onnx, Settings settings,
                                     const DeviceHandle& device, const ModelOptions& options) {
  return std::make_shared<Model>(
      source.name,
      std::make_unique<const TensorGraph>(std::move(onnx), std::move(settings), device->backend,
                                          thread_count(options)),
      device, source.version);
}

std::shared_ptr<Model> compile(const ModelSource& source, Checkpoint checkpoint,
                               const DeviceHandle& device, const ModelOptions& options) {
  const Settings settings = checkpoint.settings;
  if (checkpoint.onnx && TensorGraph::is_asked_for(settings)) {
    require(checkpoint.quantization == nullptr,
            "it was quantized as a detector; remove output_form");
    require(options.takes_tensors,
            "its output_form is tensors, so use `boxcar run` or `boxcar serve`");
    return compile_graph(source, std::move(*checkpoint.onnx), settings, device, options);
  }
  // Anything that the user or the file says about images makes it a detector, or an error. Nor
  // may a repository's broken detector pass for tensors, and take a good version's requests.
  const bool may_be_tensors = checkpoint.onnx && !checkpoint.quantization &&
                              options.takes_tensors && !options.strict &&
                              source.repository.empty() && !checkpoint.onnx->defaults_are_found &&
                              TensorGraph::foreign_keys(settings).empty();
  if (!may_be_tensors) return compile_detector(source, std::move(checkpoint), device, options);

  std::optional<OnnxModel> copy = *checkpoint.onnx;  // It shares the weights.
  std::optional<DetectorGraph> built;
  try {
    built = build_graph(std::move(checkpoint), false);
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    log_warning(cat(source.name, ": serving it as plain tensors, which `output_form: tensors` in ",
                    "model.yaml would confirm. It is not a detector, because: ", error.what()));
    return compile_graph(source, *std::move(copy), settings, device, options);
  }
  copy.reset();
  return compile_built(source, *std::move(built), device, options);
}

ModelHandle read_and_compile(const ModelSource& source, const ModelOptions& options) {
  PlacedModel read = read_for_device(source, options);
  return with_context(to_string(source), [&] {
    std::vector<Checkpoint> copies;
    while (copies.size() + 1 < read.devices.size()) copies.push_back(read.checkpoint.copy());
    auto model = compile(source, std::move(read.checkpoint), read.devices[0], options);
    for (size_t i = 0; i < copies.size(); ++i)
      model->replicas.push_back(
          compile(source, std::move(copies[i]), read.devices[i + 1], options));
    return model;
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
  const std::string pixels = pixel_settings(checkpoint.settings);
  if (const auto& table = checkpoint.quantization; table && table->pixel_settings != pixels) {
    checkpoint.warnings.push_back(cat(
        "it was calibrated with ", quote(table->pixel_settings), " and now has ", quote(pixels),
        ", so its activations may be ", "clipped; quantize the model again with these settings"));
  }
  for (const std::string& warning : checkpoint.warnings) log_warning(source.name + ": " + warning);
  return checkpoint;
}

const DeviceHandle& PlacedModel::only_device() const {
  require(devices.size() == 1, "this command runs on one device; name one, as in --device ",
          devices[0]->name);
  return devices[0];
}

PlacedModel read_for_device(const ModelSource& source, const ModelOptions& options) {
  const auto usable = open_devices(options.device, options.precision);
  PlacedModel read{read_model(source, options)};
  read.devices = with_context(to_string(source), [&] {
    return open_devices_for(read.checkpoint.is_quantized(), options.device, options.precision);
  });
  if (read.devices[0]->precision == usable[0]->precision) read.devices = usable;
  return read;
}

std::shared_ptr<Model> compile_detector(const ModelSource& source, Checkpoint checkpoint,
                                        const DeviceHandle& device, const ModelOptions& options) {
  return compile_built(source, build_graph(std::move(checkpoint), options.strict), device, options);
}

void log_doubts(const Model& model) {
  std::vector<std::string> assumed;
  for (const auto& [key, setting] : model.info().settings.all()) {
    if (setting.source == Source::kAssumed) {
      assumed.push_back(key + "=" + abridge(setting.value.to_string(), 60));
    }
  }
  if (!assumed.empty()) {
    log_info(cat(model.name, ": assumed ", join(assumed, " "),
                 "; if training differed, use --set or model.yaml"));
  }
  for (const std::string& warning : model.info().warnings) log_warning(model.name + ": " + warning);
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
  log_info(cat(model->name, ": loaded ", info.architecture, describe(*model), " in ", std::fixed,
               std::setprecision(1), Seconds(steady_now() - start).count(), " s (",
               model->device_names(), ", ", device.hardware, ", ", to_string(device.precision),
               ")"));
  log_doubts(*model);
  return model;
}

}  // namespace boxcar
