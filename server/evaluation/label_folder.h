#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/models/detector.h"
#include "server/evaluation/data_yaml.h"
#include "server/evaluation/label_paths.h"

namespace boxcar {

enum class LabelFormat { kVoc, kYolo };

/// Photos with a label file each. Finding them needs no model, so a wrong path fails at once.
class LabelFolder {
 public:
  /// `arguments` are photos and folders of them. Without a `format`, it is that of the files in
  /// `folder` that go with those photos.
  LabelFolder(const std::vector<std::string>& arguments, const std::string& folder,
              std::optional<LabelFormat> format);
  LabelFolder(const DataYaml& yaml, const std::string& split);

  /// Its photos have absolute paths, and need fit_to_photo().
  CocoDataset read(const DetectorInfo& model) const;

 private:
  CocoDataset read_voc() const;
  CocoDataset read_yolo(const DetectorInfo& model) const;

  LabelFormat format_ = LabelFormat::kYolo;
  std::vector<LabelledPhoto> photos_;
  YoloClasses classes_;
};

}  // namespace boxcar
