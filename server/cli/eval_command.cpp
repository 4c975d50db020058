#include <algorithm>
#include <cmath>
#include <filesystem>

#include "server/base/log.h"
#include "server/cli/annotations.h"
#include "server/cli/commands.h"
#include "server/cli/detect_files.h"
#include "server/cli/files.h"
#include "server/cli/json_object.h"
#include "server/cli/progress.h"
#include "server/cli/shared_flags.h"
#include "server/cli/table.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDetails = R"(
Scores boxes as pycocotools does, by default at the low threshold that the model's framework
evaluates at. Categories are matched to the model's labels by name, or by id if it has no names.
Photos that the annotations list and the folder lacks are left out.

Examples:
  boxcar eval checkpoint.pth val/ --annotations val.json
  boxcar eval hf:facebook/detr-resnet-50 val2017/ --annotations instances.json)";

struct EvalOptions {
  std::string model;
  std::string folder;
  std::string annotations;
  std::optional<float> threshold;
  bool json = false;
  ModelOptions loading;
  PipelineOptions pipeline;
};

/// Removes from `dataset` the photos that are not in the folder, and returns the others' paths.
std::vector<std::string> find_photos(CocoDataset& dataset, const fs::path& folder) {
  std::error_code error;
  require(fs::is_directory(folder, error), quote(folder.native()), " is not a folder");
  require(!dataset.photos.empty(), "the annotations list no images");
  std::vector<CocoDataset::Photo> present;
  std::vector<std::string> files;
  std::vector<std::string> missing;
  for (CocoDataset::Photo& photo : dataset.photos) {
    const fs::path file = folder / photo.file_name;
    if (fs::exists(file, error)) {
      files.push_back(file);
      present.push_back(std::move(photo));
    } else {
      missing.push_back(quote(photo.file_name));
    }
  }
  if (files.empty()) {
    fail(Code::kNotFound, quote(folder.native()),
         " holds none of the annotated photos: ", join_some(missing, 3));
  }
  if (!missing.empty()) {
    log_warning(cat("left out, since the folder lacks them: ", join_some(missing, 3)));
  }
  dataset.photos = std::move(present);
  return files;
}

void check_sizes(const CocoDataset& dataset, const std::vector<std::string>& files,
                 const Model& model, size_t max_bytes) {
  Progress progress("checking sizes", files.size());
  for (size_t i = 0; i < files.size(); ++i) {
    with_context(quote(files[i]), [&] {
      check_size(read_file(files[i], max_bytes), dataset.photos[i].size,
                 model.info().input.apply_exif_orientation);
    });
    progress.update(i + 1);
  }
}

std::string to_text(const CocoMetrics& metrics, const CocoDataset& dataset, const Model& model,
                    float threshold) {
  const auto shown = [](double value) { return std::isnan(value) ? "-" : fixed(value, 3); };
  Table figures("lr");
  for (const auto& figure : metrics.figures) figures.add({figure.description, shown(figure.value)});
  Table categories("lr");
  categories.add({"category", "mAP"});
  for (size_t i = 0; i < dataset.categories.size(); ++i) {
    categories.add({printable(dataset.categories[i].name), shown(metrics.by_category[i])});
  }
  return cat(categories.to_string(), "\n", model.name, ": images ", dataset.photos.size(),
             ", threshold ", threshold, "\n", figures.to_string());
}

std::string to_json(const CocoMetrics& metrics, const CocoDataset& dataset, const Model& model,
                    float threshold) {
  JsonObject json;
  json.text("model", model.name)
      .integer("images", dataset.photos.size())
      .number("threshold", threshold);
  for (const auto& figure : metrics.figures) json.number(figure.key, figure.value);
  std::vector<JsonObject> categories(dataset.categories.size());
  for (size_t i = 0; i < categories.size(); ++i) {
    const CocoId& id = dataset.categories[i].id;
    if (const auto* number = std::get_if<int64_t>(&id)) {
      categories[i].integer("id", *number);
    } else {
      categories[i].text("id", std::get<std::string>(id));
    }
    categories[i].text("name", dataset.categories[i].name).number("map", metrics.by_category[i]);
  }
  return json.objects("categories", categories).to_string() + '\n';
}

int eval(const EvalOptions& options) {
  CocoDataset dataset = read_annotations(options.annotations);
  const std::vector<std::string> files = find_photos(dataset, options.folder);
  const ModelHandle model = load_model(resolve_model(options.model), options.loading);
  check_sizes(dataset, files, *model, options.pipeline.max_image_bytes);

  const CategoryMatch match = match_and_warn(model->info(), dataset);
  const float threshold = options.threshold.value_or(evaluation_threshold(model->info()));

  std::vector<std::vector<CocoDetection>> detections;
  detect_files(*local_service(model, options.loading, options.pipeline), files,
               {threshold, options.pipeline.max_image_bytes},
               [&](size_t index, const Reply& reply) {
                 if (const auto& error = reply.error) {
                   fail(error->code(), quote(files[index]), ": ", error->what());
                 }
                 detections.push_back(to_coco(reply.detections, match));
               });
  const CocoMetrics metrics = evaluate_coco(dataset, detections);
  print((options.json ? to_json : to_text)(metrics, dataset, *model, threshold));
  return 0;
}

}  // namespace

Command eval_command() {
  const auto options = std::make_shared<EvalOptions>();
  return {.name = "eval",
          .summary = "Measure a model's COCO mAP on annotated photos",
          .details = std::string(kModelHelp) + kDetails,
          .groups = {{"Options",
                      {required(text_flag("MODEL", "", options->model, "The model to score")),
                       required(text_flag("IMAGE_FOLDER", "", options->folder,
                                          "Where the annotations' file names lead from")),
                       required(text_flag("--annotations", "COCO.json", options->annotations,
                                          "The true boxes, in COCO's format; required")),
                       threshold_flag(options->threshold),
                       switch_flag("--json", options->json, "Print one JSON object")}},
                     model_flags(options->loading),
                     limit_flags(options->pipeline)},
          .run = [options] { return eval(*options); }};
}

}  // namespace boxcar
