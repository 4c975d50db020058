#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/evaluation/category_match.h"
#include "engine/models/detector.h"
#include "server/evaluation/label_folder.h"

// What the commands that take labelled photos share.

namespace boxcar {

struct AnnotationOptions {
  std::string scored_split() const { return split.empty() ? "val" : split; }

  std::string path;  ///< A COCO file, or a folder of label files. Empty for a data.yaml.
  std::optional<LabelFormat> format;  ///< For a folder that has both.
  std::string split;                  ///< Of a data.yaml. May be empty.
};

/// The true objects, in any format.
class Annotations {
 public:
  /// `photos` are photos and folders of them, or one data.yaml.
  Annotations(const std::vector<std::string>& photos, const AnnotationOptions& options);

  /// Its photos need fit_to_photo().
  CocoDataset read(const DetectorInfo& model) &&;

 private:
  std::optional<LabelFolder> folder_;
  CocoDataset coco_;
};

/// Checks an annotation's size against its photo's, or gives it that size if it has none. Boxes
/// drawn in another frame than the model sees would score nothing, for no visible reason. Returns
/// whether that may yet be so: EXIF turns the photo, and the annotation had no size to tell by.
bool fit_to_photo(CocoDataset::Photo& photo, std::string_view bytes, bool upright);

/// For the files of which that was true.
void warn_of_turned_photos(const std::vector<std::string>& files, bool upright);

/// match_categories(), with a line in the log for what is doubtful. Fails if the match leaves
/// nothing to score, or goes by ids that cannot be the model's.
CategoryMatch match_and_warn(const DetectorInfo& model, const CocoDataset& dataset);

}  // namespace boxcar
