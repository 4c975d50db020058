#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

// A repository on disk: ROOT/NAME/VERSION/, each of them a model folder.

namespace boxcar {

struct ModelListing {
  std::map<int64_t, std::filesystem::path, std::greater<>> versions;  ///< Newest first.
  std::string problem;                                                ///< Why there are none.
};

/// Where `root` leads now. Fails unless that is a folder.
std::filesystem::path real_root(const std::string& root);

/// By name. `root` is a real path. Fails only if the root itself cannot be listed.
std::map<std::string, ModelListing> list_repository(const std::filesystem::path& root);

struct VersionFiles {
  /// Changes with any file's name, size or time.
  size_t fingerprint = 0;
  size_t largest_bytes = 0;
  /// Why it is not worth trying to load, if that shows without reading a file.
  std::string problem;
};

VersionFiles look_at_version(const std::filesystem::path& folder,
                             const std::filesystem::path& root);

}  // namespace boxcar
