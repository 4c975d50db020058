#include "server/evaluation/label_paths.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/base/error.h"
#include "preprocessing/decode/decode.h"
#include "server/files/files.h"
#include "server/files/output_file.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

std::string without_extension(fs::path path) { return path.replace_extension(); }

}  // namespace

fs::path full_path(const fs::path& path) {
  std::error_code error;
  const fs::path full = fs::absolute(path.empty() ? "." : path, error).lexically_normal();
  return full.has_filename() ? full : full.parent_path();
}

std::vector<std::string> photos_under(const fs::path& folder) {
  std::vector<std::string> files = files_under(full_path(folder));
  std::erase_if(files, [](const std::string& file) {
    return !has_image_extension(file) || is_own_output(file);
  });
  return files;
}

fs::path ultralytics_label_path(const fs::path& photo, std::string_view extension) {
  constexpr std::string_view kImages = "/images/";
  std::string path = without_extension(photo).append(extension);
  const size_t at = path.rfind(kImages);
  return at == std::string::npos ? path : path.replace(at, kImages.size(), "/labels/");
}

void pair_with_labels(std::vector<LabelledPhoto>& photos, const fs::path& folder,
                      const std::vector<std::string>& files, std::string_view extension) {
  std::map<std::string, std::string> by_place;  // Without the extension, which may be in capitals.
  for (const std::string& file : files) by_place.emplace(without_extension(file), file);
  std::set<std::string> taken;
  const auto pair_by = [&](const auto& place_of) {
    for (LabelledPhoto& photo : photos) {
      const fs::path place = place_of(photo);
      auto found = by_place.find(without_extension(place));
      if (found == by_place.end()) found = by_place.find(place);  // As in "a.jpg.xml".
      if (found != by_place.end()) taken.insert(photo.labels = found->second);
    }
  };
  pair_by([&](const LabelledPhoto& photo) {
    return ultralytics_label_path(photo.file, fs::path(photo.file).extension().native());
  });
  if (taken.empty()) {
    pair_by([&](const LabelledPhoto& photo) {
      return folder / fs::path(photo.file).lexically_relative(photo.folder);
    });
  }

  // LabelImg saves the labels of all sub-folders in one. But where places have paired some, a file
  // in a sub-folder is another split's, whose photos may well have the same names.
  std::multimap<std::string, std::string> by_stem;
  for (const std::string& file : files) {
    if (taken.empty() || (!taken.contains(file) && fs::path(file).parent_path() == folder)) {
      by_stem.emplace(fs::path(file).stem(), file);
    }
  }
  for (LabelledPhoto& photo : photos) {
    const auto [first, end] = by_stem.equal_range(fs::path(photo.file).stem());
    if (!photo.labels.empty() || first == end) continue;
    if (const auto second = std::next(first); second != end) {
      fail(Code::kInvalidArgument, "both ", quote(first->second), " and ", quote(second->second),
           " could be the labels of ", quote(photo.file),
           "; give --annotations the folder that has ", "only these photos' ", extension, " files");
    }
    photo.labels = first->second;
  }
}

}  // namespace boxcar
