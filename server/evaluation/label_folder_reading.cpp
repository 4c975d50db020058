// How a LabelFolder's files become a CocoDataset.

#include <algorithm>
#include <map>

#include "engine/base/error.h"
#include "engine/evaluation/category_match.h"
#include "engine/evaluation/voc_labels.h"
#include "engine/formats/input_file.h"
#include "server/base/log.h"
#include "server/evaluation/label_folder.h"
#include "server/files/files.h"

namespace boxcar {
namespace {

template <class Parse>
auto parse_file(const std::string& path, const Parse& parse) {
  const std::string text = read_file(path);
  return with_context(quote(path), [&] { return parse(text); });
}

/// Where no file names the classes, the ids are the model's own, as they are in Ultralytics.
std::vector<std::string> class_names(const YoloClasses& classes, const DetectorInfo& model) {
  if (!classes.names.empty()) {
    log_info(cat("the classes are those of ", quote_path(classes.source)));
    return classes.names;
  }
  const char* cure = "; list the classes' names, one a line, in classes.txt beside the label files";
  require(model.first_label_id == 0 && std::ranges::none_of(model.labels, is_placeholder_label),
          "no file names the labels' classes, and the model's own ids include a background", cure);
  require(classes.count == 0 || classes.count == model.labels.size(), quote_path(classes.source),
          " has ", classes.count, " classes with no names, and the model has ", model.labels.size(),
          "; add 'names' to it");
  log_warning(
      cat("no file names the labels' classes, so their ids are taken as the model's", cure));
  return model.labels;
}

}  // namespace

CocoDataset LabelFolder::read_voc() const {
  std::vector<VocFile> files;
  files.reserve(photos_.size());
  std::map<std::string, size_t> categories;
  for (const LabelledPhoto& photo : photos_) {
    files.push_back(parse_file(photo.labels, parse_voc));
    for (const VocFile::Object& object : files.back().objects) categories[object.name];
  }
  require(!categories.empty(), "the label files hold no objects, so there is nothing to score");

  CocoDataset dataset;
  dataset.mask_fault = "Pascal VOC's files are read for their boxes only";
  dataset.categories.reserve(categories.size());
  for (auto& [name, index] : categories) {
    index = dataset.categories.size();
    dataset.categories.push_back({name, name});  // The format has no ids, so none is made up.
  }
  size_t difficult = 0;
  dataset.photos.resize(files.size());
  for (size_t i = 0; i < files.size(); ++i) {
    CocoDataset::Photo& photo = dataset.photos[i];
    photo.size = files[i].size;
    photo.objects.reserve(files[i].objects.size());
    for (const auto& [name, box, is_difficult] : files[i].objects) {
      photo.objects.push_back({categories.at(name), box, box[2] * box[3], is_difficult});
      difficult += is_difficult ? 1 : 0;
    }
  }
  if (difficult > 0) {
    log_info(
        cat("objects that are marked difficult count neither as found nor as missed: ", difficult));
  }
  return dataset;
}

CocoDataset LabelFolder::read_yolo(const DetectorInfo& model) const {
  std::vector<std::vector<YoloRow>> files(photos_.size());
  for (size_t i = 0; i < files.size(); ++i) {
    if (!photos_[i].labels.empty()) files[i] = parse_file(photos_[i].labels, parse_yolo_rows);
  }
  require(!std::ranges::all_of(files, &std::vector<YoloRow>::empty),
          "the label files hold no objects, so there is nothing to score");
  const std::vector<std::string> names = class_names(classes_, model);
  const YoloKeypointShape shape = classes_.keypoints.count > 0
                                      ? classes_.keypoints
                                      : keypoint_shape_of(files, model.details.keypoints);
  CocoDataset dataset;
  dataset.keypoints = shape.count;
  dataset.categories.reserve(names.size());
  for (const std::string& name : names) {
    dataset.categories.push_back({std::ssize(dataset.categories), name});
  }
  std::string predictions;
  dataset.photos.resize(files.size());
  for (size_t i = 0; i < files.size(); ++i) {
    CocoDataset::Photo& photo = dataset.photos[i];
    photo.in_shares = true;
    photo.objects.reserve(files[i].size());
    for (const YoloRow& row : files[i]) {
      const std::string place = cat(quote(photos_[i].labels), ": line ", row.line);
      if (row.class_id >= names.size()) {
        fail(Code::kInvalidArgument, place, ": its class is ", row.class_id, ", but ",
             classes_.names.empty() ? "the model" : quote_path(classes_.source),
             " has only the ids 0 to ", names.size() - 1);
      }
      photo.objects.push_back(with_context(place, [&] { return to_object(row, shape); }));
      if (dataset.mask_fault.empty() && photo.objects.back().polygons.empty()) {
        dataset.mask_fault = cat(place, ": it has no polygon");
      }
      if (predictions.empty() && has_extra_column(row, shape)) predictions = place;
    }
  }
  if (!predictions.empty()) {
    log_warning(cat(predictions, ": its last number is taken as a score or a track id, and is ",
                    "ignored; every row counts as a true object"));
  }
  return dataset;
}

}  // namespace boxcar
