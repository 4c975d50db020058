#include "server/cli/annotation_flags.h"

#include <algorithm>

namespace boxcar {

FlagGroup annotation_flags(AnnotationOptions& options) {
  Flag format = {"--annotations-format", "voc|yolo", "Which to read, if that folder has both", "",
                 [&options](const std::string& text) {
                   require(text == "voc" || text == "yolo", "expected voc or yolo, got ",
                           quote(text));
                   options.format = text == "voc" ? LabelFormat::kVoc : LabelFormat::kYolo;
                 }};
  return {"True objects",
          {text_flag("--annotations", "PATH", options.path,
                     "A COCO .json file, or a folder of Pascal VOC or YOLO labels"),
           std::move(format),
           text_flag("--split", "NAME", options.split,
                     "Which photos of a data.yaml to score, such as test [val]")}};
}

void check_annotation_flags(const std::vector<std::string>& photos,
                            const AnnotationOptions& options) {
  const bool has_yaml = std::ranges::any_of(photos, DataYaml::is_named_as_one);
  if (DataYaml::is_named_as_one(options.path)) {
    throw UsageError("a data.yaml names its own photos, so give it in their place, after MODEL");
  }
  if (has_yaml && (photos.size() > 1 || !options.path.empty())) {
    throw UsageError(
        "a data.yaml names its own photos and labels, so give no others and no --annotations");
  }
  if (!has_yaml && !options.split.empty()) throw UsageError("--split needs a data.yaml");
  if (options.format && options.path.empty()) {
    throw UsageError("--annotations-format needs --annotations");
  }
}

}  // namespace boxcar
