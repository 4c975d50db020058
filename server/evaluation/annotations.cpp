#include "server/evaluation/annotations.h"

#include "engine/base/error.h"
#include "preprocessing/decode/decode.h"
#include "server/base/log.h"
#include "server/files/files.h"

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

CategoryMatch match_and_warn(const DetectorInfo& model, const CocoDataset& dataset) {
  CategoryMatch match = match_categories(model.labels, dataset.categories);
  check_match(match, model, dataset);
  if (match.by_id) log_info("the model's labels have no names, so they are taken as category ids");
  if (!match.unmatched.empty()) {
    log_warning(cat("no label matches, so nothing is found of: ", join_some(match.unmatched)));
  }
  return match;
}

}  // namespace boxcar
