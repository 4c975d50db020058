#pragma once

#include <filesystem>
#include <string>

namespace boxcar {

/// One repository's place in huggingface_hub's cache:
///
///     models--OWNER--NAME/blobs/ETAG                 a file's contents
///                        /snapshots/COMMIT/FILE      a link to them
///                        /.no_exist/COMMIT/FILE      says that the commit lacks the file
///                        /refs/REVISION              the commit that a branch or a tag was at
class HubCache {
 public:
  HubCache(const std::filesystem::path& root, const std::string& repository);

  std::filesystem::path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }
  std::filesystem::path lock(const std::string& etag) const;
  std::filesystem::path snapshot(const std::string& commit) const;

  /// The cached commit for a revision, or "".
  std::string commit_of(const std::string& revision) const;
  bool is_known_missing(const std::string& commit, const std::string& file) const;

  // These two only save time later, so they do nothing in a cache that cannot be written.
  void remember_commit(const std::string& revision, const std::string& commit) const;
  void remember_missing(const std::string& commit, const std::string& file) const;

 private:
  std::filesystem::path folder_;
};

/// Whether it is letters, digits and -._ alone, and safe as one part of a path.
bool is_plain_name(std::string_view text);

}  // namespace boxcar
