#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// Which label file belongs to which photo. Every path that these return is absolute.

namespace boxcar {

/// Absolute, with no "..", no "." and no '/' at its end. Links are not followed.
std::filesystem::path full_path(const std::filesystem::path& path);

/// The images among files_under(), less the pictures that Boxcar drew.
std::vector<std::string> photos_under(const std::filesystem::path& folder);

/// Where Ultralytics looks: the last folder named "images" becomes "labels". With no such folder,
/// that is beside the photo.
std::filesystem::path ultralytics_label_path(const std::filesystem::path& photo,
                                             std::string_view extension = ".txt");

struct LabelledPhoto {
  std::string file;
  std::string folder;  ///< That which the user named, or else the photo's own.
  std::string labels;  ///< Empty if it has no label file.
};

/// Fills in `labels` from `files`, which are below `folder` and all end in `extension`. A photo's
/// file is where Ultralytics looks, or at the photo's own place below `folder`, or else has its
/// stem. Photos that differ only in their folder or extension can thus get the same file.
void pair_with_labels(std::vector<LabelledPhoto>& photos, const std::filesystem::path& folder,
                      const std::vector<std::string>& files, std::string_view extension);

}  // namespace boxcar
