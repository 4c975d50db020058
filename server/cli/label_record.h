#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace boxcar {

/// Tells the label files that Boxcar wrote from those that a person made or corrected. Training
/// code takes no comment in a label file, so their checksums are in a hidden file of their folder.
class LabelRecord {
 public:
  explicit LabelRecord(std::filesystem::path folder);

  /// Whether `file` holds just what was last noted for it.
  bool is_unchanged(const std::filesystem::path& file) const;
  void note(const std::filesystem::path& file, std::string_view text);

 private:
  std::string key_of(const std::filesystem::path& file) const;

  std::filesystem::path folder_;
  std::map<std::string, std::string> checksums_;  ///< Of earlier runs.
};

}  // namespace boxcar
