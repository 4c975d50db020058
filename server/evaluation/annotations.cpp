#include "server/evaluation/annotations.h"

#include <utility>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "preprocessing/decode/decode.h"
#include "server/base/log.h"
#include "server/files/files.h"

namespace boxcar {
namespace {

const char* other_orientation(bool upright) {
  return upright ? "--set exif_orientation=ignore" : "--set exif_orientation=apply";
}

}  // namespace

Annotations::Annotations(const std::vector<std::string>& photos, const AnnotationOptions& options) {
  const std::string& path = options.path;
  std::error_code error;
  if (path.empty()) {
    folder_.emplace(DataYaml(photos.at(0)), options.scored_split());
  } else if (std::filesystem::is_directory(path, error)) {
    folder_.emplace(photos, path, options.format);
  } else {
    const std::string text = read_file(path);
    const std::string name = lower_case(path);
    require(!name.ends_with(".xml") && !name.ends_with(".txt"), "--annotations: ", quote(path),
            " is one file; give the folder that has a Pascal VOC or YOLO file for each photo");
    coco_ = with_context(quote(path), [&] { return parse_coco_dataset(text); });
  }
}

CocoDataset Annotations::read(const DetectorInfo& model) && {
  return folder_ ? folder_->read(model) : std::move(coco_);
}

bool fit_to_photo(CocoDataset::Photo& photo, std::string_view bytes, bool upright) {
  const Size size = read_image_header(bytes, {upright}).size;
  if (size == photo.size) return false;
  const Size turned = read_image_header(bytes, {!upright}).size;
  if (photo.size != Size{}) {
    fail(Code::kInvalidArgument, "the photo is ", size.width, "x", size.height,
         ", but its annotation says ", photo.size.width, "x", photo.size.height, "; ",
         turned == photo.size
             ? cat("its EXIF orientation turns it, so use ", other_orientation(upright))
             : "use the photos that were annotated, or if these are they, correct that size");
  }
  photo.size = size;
  if (std::exchange(photo.in_shares, false)) scale_to_pixels(photo.objects, size);
  return turned != size;
}

void warn_of_turned_photos(const std::vector<std::string>& files, bool upright) {
  if (files.empty()) return;
  log_warning(cat("an EXIF orientation turns ", files.size(), " of the photos, such as ",
                  quote(files[0]), ", and their labels are taken as drawn on the photo ",
                  upright ? "upright" : "as it is stored", "; if they were not, use ",
                  other_orientation(upright)));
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
