#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/cli/label_record.h"
#include "server/evaluation/label_folder.h"
#include "server/files/image_service.h"

namespace boxcar {

/// Writes a label file for each image, in a folder whose sub-folders mirror those of the images.
class LabelWriter {
 public:
  struct Options {
    LabelFormat format = LabelFormat::kYolo;
    std::string folder;
    bool relabel = false;              ///< Replace Boxcar's own files, if they are unchanged.
    std::vector<std::string> sources;  ///< The command's arguments.
    std::vector<std::string> wanted;   ///< The request's class filter.
  };

  /// Writes nothing yet. Fails if the folder has YOLO labels already whose classes are unknown, or
  /// lack one that the model may report.
  LabelWriter(const Options& options, const std::vector<std::string>& images,
              const ImageService& model);

  /// Those to detect in. The others have labels already, or cannot have any.
  const std::vector<std::string>& images() const { return images_; }
  /// How many cannot, since their label file's name is not theirs alone. The log has their names.
  size_t refused() const { return refused_; }

  /// For the image at `index` of images().
  void write(size_t index, const Reply& reply);
  /// Says what was done, and describes the data set if Ultralytics can train on it as it lies.
  void finish();

 private:
  void choose_files(const std::vector<std::string>& images);
  void choose_classes(const ImageService& model);
  bool may_write(const std::filesystem::path& file) const;
  void write_if_missing(const std::filesystem::path& file, const std::string& text) const;
  std::string data_yaml() const;

  Options options_;
  std::filesystem::path folder_;
  std::filesystem::path image_root_;  ///< The deepest folder that holds every source.
  LabelRecord record_;
  std::vector<std::string> images_;
  std::vector<std::filesystem::path> files_;
  std::set<std::filesystem::path> sub_folders_;
  bool suits_ultralytics_ = true;

  std::vector<std::string> classes_;
  std::vector<std::optional<size_t>> class_ids_;  ///< By label id.
  bool has_data_yaml_ = false;
  size_t keypoints_ = 0;

  size_t refused_ = 0;
  size_t kept_ = 0;
  size_t written_ = 0;
  size_t objects_ = 0;
  size_t left_out_ = 0;
};

}  // namespace boxcar
