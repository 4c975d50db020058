#include "server/quantize/quantizer.h"

#include <malloc.h>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/base/error_of.h"
#include "engine/formats/onnx/onnx_model.h"
#include "engine/models/onnx/tensor_graph.h"
#include "engine/quantize/search.h"
#include "server/base/log.h"
#include "server/base/progress.h"
#include "server/base/table.h"
#include "server/devices/open_device.h"
#include "server/files/files.h"
#include "server/quantize/output_folder.h"
#include "server/quantize/photos.h"

namespace boxcar {
namespace {

// Photos for telling sensitive layers from the rest, and for timing.
constexpr size_t kProbePhotos = 6;
constexpr size_t kTimedPairs = 7;
// Past this, the held-out photos are unlike the others.
constexpr double kMostClipped = 1e-3;

std::string text_of(const Settings& settings) {
  std::string text;
  for (const auto& [key, setting] : settings.all()) text += cat(key, setting.value.to_string());
  return text;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Of a data.yaml, those to train on and those to score. Its test split is left for testing.
std::vector<std::string> list_photos(const QuantizeOptions& options) {
  if (!DataYaml::is_named_as_one(options.photos.at(0))) return list_images(options.photos);
  const DataYaml yaml(options.photos[0]);
  std::vector<std::string> photos = yaml.photos(options.annotations.scored_split());
  // A data set is often copied without the photos that it was trained on.
  const std::optional<Error> error = error_of([&] {
    if (!yaml.has_split("train")) return;
    const std::vector<std::string> more = yaml.photos("train");
    photos.insert(photos.end(), more.begin(), more.end());
  });
  if (error) log_warning(cat("no training photos are used: ", error->what()));
  std::ranges::sort(photos);
  photos.erase(std::unique(photos.begin(), photos.end()), photos.end());
  return photos;
}

class Quantizer {
 public:
  explicit Quantizer(const QuantizeOptions& options)
      : options_(options),
        threads_(thread_count(options.loading)),
        files_(list_photos(options)),
        output_(options.output, options.force),
        source_(resolve_model(options.model)),
        runner_(options.limits, threads_) {
    if (!options.annotations.path.empty() || DataYaml::is_named_as_one(options.photos[0])) {
      annotations_.emplace(options.photos, options.annotations);
    }
    checkpoint_ = read_model(source_, options.loading);
    require(!checkpoint_.is_quantized(), to_string(source_),
            " is quantized already; serve it as it is, or quantize the model that it came from");
    require(!checkpoint_.onnx || !TensorGraph::is_asked_for(checkpoint_.settings),
            to_string(source_),
            " takes plain tensors, and only a detector can be quantized on photos");
  }

  QuantizeReport run() {
    const ThreadScope scope(threads_);
    const DropEstimate estimate = calibrate();
    const std::vector<Calibration::Layer>& layers = calibration_->layers();
    require(!layers.empty(), to_string(source_), " has no layer that int8 would speed up");
    std::vector<double> work(layers.size());
    std::ranges::transform(layers, work.begin(), &Calibration::Layer::work);
    const LayerSet kept =
        search_layers(work, options_.max_drop,
                      {[&](const LayerSet& set) { return try_folder(set, estimate); },
                       [&](const LayerSet& set) { return probe(set, estimate.reference()); }});
    require(!kept.empty(), "no layer can be int8 within --max-drop ", options_.max_drop,
            "; raise it, or give more photos");

    report_.int8_layers = kept.size();
    for (size_t i = 0; i < layers.size(); ++i) {
      std::ranges::binary_search(kept, i) ? void(report_.int8_work += layers[i].work)
                                          : report_.float_layers.push_back(layers[i]);
    }
    calibration_.reset();
    finish_report(estimate.reference());
    output_.write(written_);
    return std::move(report_);
  }

 private:
  ModelHandle compile(Checkpoint checkpoint, std::string_view precision) const {
    malloc_trim(0);  // Or the heap would keep the pages of each model before this one.
    return with_context(to_string(source_), [&] {
      return compile_detector(source_, {std::move(checkpoint), open_devices("cpu", precision)},
                              options_.loading);
    });
  }

  ModelHandle compile_with(Quantization table, std::string_view precision) const {
    Checkpoint checkpoint = checkpoint_.copy();
    checkpoint.quantization = std::make_shared<const Quantization>(std::move(table));
    return compile(std::move(checkpoint), precision);
  }

  DetectionsByPhoto detect(const ModelHandle& model, std::span<const std::string> files,
                           const char* title, Profiler* profiler = nullptr) {
    DetectionsByPhoto findings;
    Progress progress(title, files.size());
    for (const std::string& file : files) {
      findings.push_back(runner_.run(model, file, profiler).detections);
      progress.update(findings.size());
    }
    return findings;
  }

  std::vector<DetectionsByPhoto> detect_views(const ModelHandle& model) {
    std::vector<DetectionsByPhoto> views(PhotoRunner::kViews);
    Progress progress("other views", photos_.held_out.size());
    for (const std::string& file : photos_.held_out) {
      for (int view = 0; view < PhotoRunner::kViews; ++view) {
        views[view].push_back(runner_.run_view(model, file, view));
      }
      progress.update(views[0].size());
    }
    return views;
  }

  /// Also runs float32 on the photos that are held out.
  DropEstimate calibrate() {
    // Subgraphs have no Quantization, so this is called once.
    const auto inspect = [&](const Graph& graph) {
      calibration_ = std::make_unique<Calibration>(graph);
    };
    const ModelHandle model = compile_with({.inspect = inspect}, "f32");
    log_assumptions_and_warnings(*model);
    settings_ = text_of(model->info().settings);
    if (annotations_) {
      dataset_ = std::move(*annotations_).read(model->info());
      categories_ = match_and_warn(model->info(), *dataset_);
    }
    photos_ = choose_photos(files_, runner_, model, dataset_ ? &*dataset_ : nullptr);

    log_info(cat("calibrating on ", photos_.calibration.size(), " photos"));
    Progress progress("calibrating", photos_.calibration.size());
    for (size_t i = 0; i < photos_.calibration.size(); ++i) {
      runner_.run(model, photos_.calibration[i], &calibration_->profiler());
      progress.update(i + 1);
    }
    progress.erase();
    calibration_->settle();

    log_info(cat("running float32 on ", photos_.held_out.size(), " others"));
    DetectionsByPhoto reference =
        detect(model, photos_.held_out, "float32", &calibration_->profiler());
    report_.clipped = calibration_->clipping().share();
    if (report_.clipped > kMostClipped) {
      log_warning(cat(fixed(100 * report_.clipped, 2), "% of their activations are beyond the ",
                      "calibrated ranges, and are clipped; more photos would cover more"));
    }
    return {std::move(reference), detect_views(model)};
  }

  Calibration::Keys keys_of(const LayerSet& set) const {
    Calibration::Keys keys;
    for (const size_t index : set) keys.insert(calibration_->layers()[index].key);
    return keys;
  }

  /// What is judged is the folder as it would be served.
  double try_folder(const LayerSet& set, const DropEstimate& estimate) {
    searching_.reset();
    model_ = nullptr;
    const Calibration::Keys keys = keys_of(set);
    written_ = write_quantized(checkpoint_, calibration_->quantization(keys),
                               calibration_->stored_layers(keys));
    model_ = compile(output_.try_out(written_), "int8");
    if (text_of(model_->info().settings) != settings_) {
      fail(Code::kInternal,
           "the folder would not keep the model's settings; give its labels and "
           "other settings in plain text, in model.yaml");
    }
    findings_ = detect(model_, photos_.held_out, "int8");
    report_.drop = estimate.of(findings_);
    log_info(cat(set.size(), " of ", calibration_->layers().size(), " layers in int8 lose about ",
                 fixed(std::max(report_.drop, 0.0), 2), " points of mAP",
                 report_.drop > options_.max_drop ? "; looking for the sensitive ones" : ""));
    return report_.drop;
  }

  double probe(const LayerSet& set, const DetectionsByPhoto& reference) {
    model_ = nullptr;
    if (!searching_) searching_.emplace("trying layers", 0);
    const ModelHandle model = compile_with(calibration_->quantization(keys_of(set)), "int8");
    DetectionsByPhoto findings;
    for (size_t i = 0; i < std::min(kProbePhotos, photos_.held_out.size()); ++i) {
      findings.push_back(runner_.run(model, photos_.held_out[i]).detections);
    }
    searching_->update(++probes_);
    return compare(reference, findings).error;
  }

  double map_of(const DetectionsByPhoto& findings) const {
    std::vector<std::vector<CocoDetection>> detections;
    detections.reserve(photos_.annotations.size());
    for (size_t i = 0; i < photos_.annotations.size(); ++i) {
      detections.push_back(to_coco(findings[i], categories_));
    }
    return evaluate_coco({dataset_.value().categories, photos_.annotations}, detections)
        .figures[0]
        .value;
  }

  /// In turns, since a machine's speed drifts.
  QuantizeReport::Pair time_both() {
    const std::array models = {compile(std::move(checkpoint_), "f32"), model_};
    std::array<std::vector<double>, 2> times;
    for (size_t i = 0; i < 2 * kTimedPairs; ++i) {
      const std::string& file = photos_.held_out[i / 2 % photos_.held_out.size()];
      const Timings taken = runner_.run(models[i % 2], file).timings;
      times[i % 2].push_back(1000 * (taken.decode + taken.preprocess + taken.inference).count());
    }
    return {median(times[0]), median(times[1])};
  }

  void finish_report(const DetectionsByPhoto& reference) {
    report_.model = source_.name;
    report_.output = options_.output;
    const CpuOptions cpu{.factors = Precision::kInt8};
    report_.hardware =
        cat(cpu_instruction_set(), cpu.amx != nullptr                     ? " with AMX"
                                   : !cpu.vnni                            ? ""
                                   : cpu.set == InstructionSet::kBaseline ? " with dot products"
                                                                          : " with VNNI");
    report_.threads = threads_;
    report_.calibration_photos = photos_.calibration.size();
    report_.held_out_photos = photos_.held_out.size();
    report_.annotated_photos = photos_.annotations.size();
    report_.bytes = {static_cast<double>(sizeof(float) * model_->info().parameters),
                     static_cast<double>(written_.weights.size() + written_.model_yaml.size())};
    report_.agreement = compare(reference, findings_);
    report_.max_drop = options_.max_drop;
    if (dataset_) report_.map = {map_of(reference), map_of(findings_)};
    report_.milliseconds = time_both();
  }

  const QuantizeOptions& options_;
  int threads_;
  std::vector<std::string> files_;
  OutputFolder output_;
  ModelSource source_;
  PhotoRunner runner_;
  std::optional<Annotations> annotations_;
  std::optional<CocoDataset> dataset_;
  CategoryMatch categories_;
  Checkpoint checkpoint_;
  std::string settings_;
  Photos photos_;
  std::unique_ptr<Calibration> calibration_;
  std::optional<Progress> searching_;
  uint64_t probes_ = 0;

  // Of the last folder that was tried.
  QuantizedFiles written_;
  ModelHandle model_;
  DetectionsByPhoto findings_;
  QuantizeReport report_;
};

}  // namespace

QuantizeReport quantize(const QuantizeOptions& options) { return Quantizer(options).run(); }

}  // namespace boxcar
