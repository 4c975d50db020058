#include "server/evaluation/evaluate.h"

#include <algorithm>
#include <filesystem>

#include "engine/models/settings/coco_labels.h"
#include "server/base/log.h"
#include "server/base/progress.h"
#include "server/files/detect_files.h"
#include "server/files/files.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

/// Removes from `dataset` the photos that are not in the folder, and returns the others' paths.
std::vector<std::string> find_photos(CocoDataset& dataset, const fs::path& folder) {
  std::error_code error;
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

void fit_to_photos(CocoDataset& dataset, const std::vector<std::string>& files, const Model& model,
                   size_t max_bytes) {
  const bool upright = model.info().input.apply_exif_orientation;
  std::vector<std::string> turned;
  Progress progress("checking sizes", files.size());
  for (size_t i = 0; i < files.size(); ++i) {
    with_context(quote(files[i]), [&] {
      if (fit_to_photo(dataset.photos[i], read_file(files[i], max_bytes), upright)) {
        turned.push_back(files[i]);
      }
    });
    progress.update(i + 1);
  }
  progress.erase();
  warn_of_turned_photos(turned, upright);
}

/// The one at which the model's own framework measures mAP, or the nearest that it allows.
float evaluation_threshold(const DetectorInfo& model) {
  return std::max(model.score_floor, std::min(model.score_threshold, model.evaluation_threshold));
}

std::optional<CocoScorer> mask_scorer(const DetailSpec& details, const CocoDataset& dataset) {
  if (details.masks == MaskKind::kNone) return std::nullopt;
  if (!dataset.mask_fault.empty()) {
    log_warning("masks are not scored: " + dataset.mask_fault);
    return std::nullopt;
  }
  return CocoScorer(CocoTask::kMasks, dataset.categories.size());
}

std::optional<CocoScorer> keypoint_scorer(const DetailSpec& details, const CocoDataset& dataset,
                                          std::vector<double> sigmas) {
  const auto count = static_cast<size_t>(details.keypoints);
  require(sigmas.empty() || sigmas.size() == count, "--keypoint-sigmas has ", sigmas.size(),
          " numbers, and the model has ", count, " keypoints; give one for each");
  if (count == 0) return std::nullopt;
  if (!dataset.keypoint_fault.empty() || dataset.keypoints != count) {
    log_warning(cat("keypoints are not scored: ",
                    dataset.keypoint_fault.empty()
                        ? cat("the model has ", count, ", and the annotations ", dataset.keypoints)
                        : dataset.keypoint_fault));
    return std::nullopt;
  }
  if (sigmas.empty()) {
    sigmas = usual_keypoint_sigmas(count);
    log_info(cat("keypoints are scored with ",
                 count == kCocoKeypoints ? "COCO's sigmas" : cat("sigmas of 1/", count),
                 "; --keypoint-sigmas gives others"));
  }
  return CocoScorer(CocoTask::kKeypoints, dataset.categories.size(), std::move(sigmas));
}

}  // namespace

Evaluation evaluate(const EvaluateOptions& options) {
  std::error_code not_there;
  require(options.annotations.path.empty() || fs::is_directory(options.photos, not_there),
          quote(options.photos), " is not a folder");
  Annotations annotations({options.photos}, options.annotations);
  const ImageModelHandle model = load_detector(resolve_model(options.model), options.loading);
  CocoDataset dataset = std::move(annotations).read(model->info());
  const std::vector<std::string> files = find_photos(dataset, options.photos);
  fit_to_photos(dataset, files, *model, options.pipeline.max_image_bytes);

  const CategoryMatch match = match_and_warn(model->info(), dataset);
  const float threshold = options.request.threshold.value_or(evaluation_threshold(model->info()));
  DetectFilesOptions sending{options.request, options.pipeline.max_image_bytes};
  sending.request.threshold = threshold;

  const DetailSpec& details = model->info().details;
  CocoScorer boxes(CocoTask::kBoxes, dataset.categories.size());
  ConfusionCounter confusion(dataset.categories.size());
  std::optional<CocoScorer> masks = mask_scorer(details, dataset);
  std::optional<CocoScorer> keypoints = keypoint_scorer(details, dataset, options.keypoint_sigmas);
  detect_files(*local_service(model, options.loading.threads, options.pipeline), files, sending,
               [&](size_t index, const Reply& reply) {
                 if (const auto& error = reply.error) {
                   fail(error->code(), quote(files[index]), ": ", error->what());
                 }
                 const CocoDataset::Photo& photo = dataset.photos[index];
                 const std::vector<CocoDetection> found = to_coco(reply.detections, match);
                 boxes.add(photo, found);
                 confusion.add(photo, found);
                 if (masks) masks->add(photo, found);
                 if (keypoints) keypoints->add(photo, found);
               });
  Evaluation evaluation{model->name, threshold, std::move(dataset), boxes.finish()};
  if (masks) evaluation.masks = masks->finish();
  if (keypoints) evaluation.keypoints = keypoints->finish();
  evaluation.best = best_operating_point(evaluation.boxes.ranked, threshold);
  evaluation.confusion = confusion.at(evaluation.best.threshold);
  return evaluation;
}

}  // namespace boxcar
