#include "server/loading/hub_cache.h"

#include <algorithm>
#include <cctype>
#include <fstream>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "server/loading/cache_files.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

std::string folder_name(std::string repository) {
  const size_t slash = repository.find('/');
  if (slash != std::string::npos) repository.replace(slash, 1, "--");
  return "models--" + repository;
}

bool try_to_write(const fs::path& path, std::string_view text) {
  try {
    write_atomically(path, text);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

HubCache::HubCache(const fs::path& root, const std::string& repository)
    : folder_(root / folder_name(repository)) {}

fs::path HubCache::lock(const std::string& etag) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (etag + ".lock");
}

fs::path HubCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

std::string HubCache::commit_of(const std::string& revision) const {
  std::string commit = revision;
  if (!is_hex(revision, 40)) {
    commit.clear();
    std::ifstream(folder_ / "refs" / revision) >> commit;
  }
  return is_plain_name(commit) && file_exists(snapshot(commit)) ? commit : "";
}

bool HubCache::is_known_missing(const std::string& commit, const std::string& file) const {
  return file_exists(folder_ / ".no_exist" / commit / file);
}

void HubCache::remember_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) try_to_write(folder_ / "refs" / revision, commit);
}

void HubCache::remember_missing(const std::string& commit, const std::string& file) const {
  try_to_write(folder_ / ".no_exist" / commit / file, "");
}

bool is_plain_name(std::string_view text) {
  return !text.empty() && text.size() <= 128 && text[0] != '.' &&
         std::all_of(text.begin(), text.end(), [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
         });
}

}  // namespace boxcar
