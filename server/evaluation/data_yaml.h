#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/base/datum.h"
#include "engine/evaluation/yolo_labels.h"

namespace boxcar {

/// What the class ids of YOLO labels stand for, and what their rows hold.
struct YoloClasses {
  std::filesystem::path source;    ///< Empty if no file says.
  std::vector<std::string> names;  ///< Empty if it gives only a count.
  size_t count = 0;
  YoloKeypointShape keypoints;
};

/// Ultralytics' description of a data set. Its `download` script is never run.
class DataYaml {
 public:
  static bool is_named_as_one(const std::string& path);

  explicit DataYaml(const std::filesystem::path& path);

  bool has_split(const std::string& split) const;
  /// The absolute paths of a split's photos, sorted. Listed ones that are missing get a warning.
  std::vector<std::string> photos(const std::string& split) const;
  YoloClasses classes() const;

 private:
  const Datum* find_split(const std::string& split) const;
  std::filesystem::path locate(const std::string& entry) const;

  std::filesystem::path path_;
  Datum document_;
};

}  // namespace boxcar
