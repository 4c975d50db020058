#include "server/loading/load_model.h"

#include <malloc.h>

#include <future>
#include <iomanip>
#include <optional>
#include <utility>

#include "engine/base/error.h"
#include "engine/models/checkpoint/quantized_file.h"
#include "engine/models/detector_graph.h"
#include "server/base/log.h"
#include "server/base/progress.h"
#include "server/devices/open_device.h"
#include "server/loading/load_checkpoint.h"
#include "server/pipeline/machine.h"
#include "server/pipeline/tensor_model.h"

namespace boxcar {
namespace {

/// The copies share their weights.
std::vector<Checkpoint> one_for_each_device(Checkpoint checkpoint, size_t devices) {
  std::vector<Checkpoint> copies;
  while (copies.size() + 1 < devices) copies.push_back(checkpoint.copy());
  copies.push_back(std::move(checkpoint));
  return copies;
}

std::vector<DetectorGraph> build_graphs(Checkpoint checkpoint, size_t devices, bool strict) {
  std::vector<DetectorGraph> graphs;
  for (Checkpoint& copy : one_for_each_device(std::move(checkpoint), devices)) {
    graphs.push_back(build_graph(std::move(copy), strict));
  }
  return graphs;
}

ImageModelHandle compile_graphs(const ModelSource& source, std::vector<DetectorGraph> graphs,
                                const std::vector<DeviceHandle>& devices,
                                const ModelOptions& options) {
  std::vector<std::unique_ptr<const Detector>> detectors(devices.size());
  for (size_t i = 0; i < devices.size(); ++i) {
    detectors[i] = std::make_unique<const Detector>(std::move(graphs[i]), devices[i]->backend,
                                                    thread_count(options));
  }
  return std::make_shared<const ImageModel>(source.name, source.version, devices,
                                            std::move(detectors));
}

ModelHandle compile_tensors(const ModelSource& source, CheckpointAndDevices read,
                            const ModelOptions& options) {
  std::vector<std::unique_ptr<const TensorGraph>> graphs;
  for (Checkpoint& copy : one_for_each_device(std::move(read.checkpoint), read.devices.size())) {
    graphs.push_back(std::make_unique<const TensorGraph>(
        std::move(*copy.onnx), std::move(copy.settings), read.devices[graphs.size()]->backend,
        thread_count(options)));
  }
  return std::make_shared<const TensorModel>(source.name, source.version, read.devices,
                                             std::move(graphs));
}

bool asks_for_tensors(const Checkpoint& checkpoint) {
  if (!checkpoint.onnx || !TensorGraph::is_asked_for(checkpoint.settings)) return false;
  require(checkpoint.quantization == nullptr, "it was quantized as a detector; remove output_form");
  return true;
}

ModelHandle compile_either(const ModelSource& source, CheckpointAndDevices read,
                           const ModelOptions& options) {
  Checkpoint& checkpoint = read.checkpoint;
  if (asks_for_tensors(checkpoint)) return compile_tensors(source, std::move(read), options);
  // Anything that the user or the file says about images makes it a detector, or an error. Nor
  // may a repository's broken detector pass for tensors, and take a good version's requests.
  const bool may_be_tensors = checkpoint.onnx && !checkpoint.quantization && !options.strict &&
                              source.repository.empty() && !checkpoint.onnx->defaults_are_found &&
                              TensorGraph::foreign_keys(checkpoint.settings).empty();
  if (!may_be_tensors) return compile_detector(source, std::move(read), options);

  std::vector<DetectorGraph> graphs;
  try {
    graphs = build_graphs(checkpoint.copy(), read.devices.size(), false);
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    log_warning(cat(source.name, ": serving it as plain tensors, which `output_form: tensors` in ",
                    "model.yaml would confirm. It is not a detector, because: ", error.what()));
    return compile_tensors(source, std::move(read), options);
  }
  checkpoint = {};  // So that each weight is freed once it is packed.
  return compile_graphs(source, std::move(graphs), read.devices, options);
}

template <class Compile>
auto load(const ModelSource& source, const ModelOptions& options, const Compile& compile) {
  const TimePoint start = steady_now();
  const auto read_and_compile = [&] {
    CheckpointAndDevices read = read_for_device(source, options);
    return with_context(to_string(source),
                        [&] { return compile(source, std::move(read), options); });
  };
  // On a thread of its own, so that its OpenMP team ends with it. While more team threads exist
  // than there are cores, even idle ones, libgomp has every team sleep between parallel loops.
  auto model = std::async(std::launch::async, read_and_compile).get();
  malloc_trim(0);  // The file's tensors are packed and gone, but the heap would keep their pages.

  const Device& device = model->device();
  log_info(cat(model->name, ": loaded ", model->info().architecture, model->summary(), " in ",
               std::fixed, std::setprecision(1), Seconds(steady_now() - start).count(), " s (",
               model->device_names(), ", ", device.hardware, ", ", to_string(device.precision),
               ")"));
  log_assumptions_and_warnings(*model);
  return model;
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

const DeviceHandle& CheckpointAndDevices::only_device() const {
  require(devices.size() == 1, "this command runs on one device; name one, as in --device ",
          devices[0]->name);
  return devices[0];
}

CheckpointAndDevices read_for_device(const ModelSource& source, const ModelOptions& options) {
  const auto usable = open_devices(options.device, options.precision);
  CheckpointAndDevices read{read_model(source, options)};
  read.devices = with_context(to_string(source), [&] {
    return open_devices_for(read.checkpoint.is_quantized(), options.device, options.precision);
  });
  if (read.devices[0]->precision == usable[0]->precision) read.devices = usable;
  return read;
}

ImageModelHandle compile_detector(const ModelSource& source, CheckpointAndDevices read,
                                  const ModelOptions& options) {
  require(!asks_for_tensors(read.checkpoint),
          "its output_form is tensors, so use `boxcar run` or `boxcar serve`");
  auto graphs = build_graphs(std::move(read.checkpoint), read.devices.size(), options.strict);
  return compile_graphs(source, std::move(graphs), read.devices, options);
}

void log_assumptions_and_warnings(const Model& model) {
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
  return load(source, options, compile_either);
}

ImageModelHandle load_detector(const ModelSource& source, const ModelOptions& options) {
  return load(source, options, compile_detector);
}

}  // namespace boxcar
