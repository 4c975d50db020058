#include "server/cli/annotations.h"

#include "preprocessing/decode/decode.h"
#include "server/base/log.h"
#include "server/cli/files.h"

namespace boxcar {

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

CategoryMatch match_and_warn(const std::vector<std::string>& labels, const CocoDataset& dataset) {
  CategoryMatch match = match_categories(labels, dataset.categories);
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
