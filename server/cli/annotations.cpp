#include "server/cli/annotations.h"

#include <algorithm>

#include "preprocessing/decode/decode.h"
#include "server/base/log.h"
#include "server/cli/files.h"

namespace boxcar {
namespace {

/// A score of 0 would pass for a bad model, where it is the numbering that is wrong.
void check_match(const CategoryMatch& match, const DetectorInfo& model,
                 const CocoDataset& dataset) {
  std::vector<bool> annotated(dataset.categories.size());
  for (const CocoDataset::Photo& photo : dataset.photos) {
    for (const CocoDataset::Object& object : photo.objects) annotated[object.category] = true;
  }
  const size_t first = model.first_label_id;
  std::vector<bool> findable(dataset.categories.size());
  for (size_t id = first; id < match.by_label.size(); ++id) {
    if (const auto category = match.by_label[id]) findable[*category] = true;
  }
  bool any_scored = false;
  std::vector<std::string> lost;
  for (size_t i = 0; i < annotated.size(); ++i) {
    any_scored = any_scored || (annotated[i] && findable[i]);
    if (annotated[i] && !findable[i]) lost.push_back(quote(dataset.categories[i].name));
  }
  if (lost.empty()) return;
  const char* cure = "; name the labels in the model's order with --set 'labels=[...]'";
  require(!match.by_id, "the model's labels have no names, and its ids, ", first, " to ",
          model.labels.size() - 1, ", lack those of ", join_some(lost), cure);
  require(any_scored, "none of the annotated categories (", join_some(lost),
          ") is among the model's labels", cure);
}

}  // namespace

CocoDataset read_annotations(const std::string& path) {
  const std::string text = read_file(path);
  return with_context(quote(path), [&] { return parse_coco_dataset(text); });
}

void check_size(std::string_view bytes, Size annotated, bool upright) {
  const Size size = read_image_header(bytes, {upright}).size;
  if (size == annotated) return;
  const bool turned = read_image_header(bytes, {!upright}).size == annotated;
  fail(Code::kInvalidArgument, "the photo is ", size.width, "x", size.height,
       ", but its annotation says ", annotated.width, "x", annotated.height, "; ",
       turned ? cat("its EXIF orientation turns it, so use --set exif_orientation=",
                    upright ? "ignore" : "apply")
              : "use the photos that were annotated");
}

float evaluation_threshold(const DetectorInfo& model) {
  return std::max(model.score_floor, std::min(model.score_threshold, model.evaluation_threshold));
}

CategoryMatch match_and_warn(const DetectorInfo& model, const CocoDataset& dataset) {
  CategoryMatch match = match_categories(model.labels, dataset.categories);
  check_match(match, model, dataset);
  if (match.by_id) log_info("the model's labels have no names, so they are taken as category ids");
  if (!match.unmatched.empty()) {
    log_warning(cat("no label matches, so nothing is found of: ", join_some(match.unmatched)));
  }
  return match;
}

std::vector<CocoDetection> to_coco(const std::vector<LabelledDetection>& all,
                                   const CategoryMatch& match) {
  std::vector<CocoDetection> detections;
  for (const LabelledDetection& found : all) {
    const auto& [x1, y1, x2, y2] = found.box;
    if (const auto category = match.by_label.at(found.label_id)) {
      detections.push_back({*category, {x1, y1, x2 - x1, y2 - y1}, found.score});
    }
  }
  return detections;
}

}  // namespace boxcar
