#include "server/repository/repository_folder.h"

#include <sys/stat.h>

#include <algorithm>
#include <charconv>

#include "engine/base/error_of.h"
#include "engine/formats/input_file.h"
#include "server/loading/confined_folder.h"
#include "server/loading/model_source.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestFolder = 3;
constexpr size_t kMostFiles = 10'000;

bool is_folder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

ModelListing list_versions(const fs::path& folder, const fs::path& root) {
  ModelListing listing;
  const auto error = error_of([&] {
    require(is_inside(folder, root), "its folder", kLeadsOutside);
    for (const fs::path& entry : list_folder(folder)) {
      const std::string name = entry.filename();
      int64_t version = 0;
      const char* end = name.data() + name.size();
      const auto parsed = std::from_chars(name.data(), end, version);
      if (parsed.ec == std::errc() && parsed.ptr == end && name[0] != '-' && is_folder(entry)) {
        listing.versions[version] = entry;
      }
    }
    require(!listing.versions.empty(), "it has no version; put its files in ",
            quote_path(folder.filename() / "1"));
  });
  if (error) listing.problem = error->what();
  return listing;
}

void describe_files(const fs::path& folder, const fs::path& root, int depth,
                    std::vector<std::string>& lines, size_t& largest) {
  for (const fs::path& entry : list_folder(folder)) {
    require(lines.size() < kMostFiles, "it has over ", kMostFiles,
            " files; leave only the model's");
    struct stat status {};
    // What is outside counts by its name alone. The load fails if it needs that file.
    if (!is_inside(entry, root) || stat(entry.c_str(), &status) != 0) {
      lines.push_back(entry);
    } else if (!S_ISDIR(status.st_mode)) {
      lines.push_back(cat(entry, ' ', status.st_ino, ' ', status.st_mode, ' ', status.st_size, ' ',
                          status.st_mtim.tv_sec, ' ', status.st_mtim.tv_nsec));
      largest = std::max(largest, static_cast<size_t>(status.st_size));
    } else if (depth < kDeepestFolder) {
      describe_files(entry, root, depth + 1, lines, largest);
    }
  }
}

}  // namespace

fs::path real_root(const std::string& root) {
  std::error_code error;
  fs::path real = fs::canonical(root, error);
  require(!error && fs::is_directory(real, error), "--repository ", quote_path(root),
          " is not a folder; give one that holds NAME/1/model.yaml and the weights");
  return real;
}

std::map<std::string, ModelListing> list_repository(const fs::path& root) {
  std::map<std::string, ModelListing> models;
  for (const fs::path& entry : list_folder(root)) {
    const std::string name = entry.filename();
    if (name == "lost+found" || !is_model_name(name) || !is_folder(entry)) continue;
    models[name] = list_versions(entry, root);
  }
  return models;
}

VersionFiles look_at_version(const fs::path& folder, const fs::path& root) {
  VersionFiles files;
  std::vector<std::string> lines;
  const auto error = error_of([&] {
    require(is_inside(folder, root), "its folder", kLeadsOutside);
    describe_files(folder, root, 0, lines, files.largest_bytes);
    // Weights that came first would load on their own, with other labels and sizes.
    require(LocalFolder(folder).find(kModelYaml).has_value(),
            "it has no model.yaml yet; if it needs no settings, write one with the line "
            "`format: 1`");
  });
  files.fingerprint = std::hash<std::string>()(join(lines));
  if (error) files.problem = error->what();
  return files;
}

}  // namespace boxcar
