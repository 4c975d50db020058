#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/security/watched_files.h"

namespace boxcar {

/// What a call needs.
enum class Right {
  kNone,  ///< Health checks, and what is the same on every server.
  kUse,
  kChangeModels,
};

/// The keys in a file, which is read again when it changes. No message ever shows a key, or any
/// other part of the file but a name. Thread-safe.
class ApiKeys {
 public:
  /// With an empty path there are no keys, and everyone has every right.
  explicit ApiKeys(const std::string& path);

  bool required() const { return file_.has_value(); }

  /// The key's name. Fails with kUnauthenticated or kPermissionDenied.
  std::string check(std::string_view key, Right right) const;

 private:
  struct Holder {
    std::string name;
    bool changes_models = false;
  };
  /// By SHA-256, so that the time which a look-up takes says nothing about a key.
  using Holders = std::map<std::string, Holder>;

  static void read_line(std::string_view line, const std::string& place, Holders& holders);
  /// Makes the well-formed lines the only keys. Returns what is wrong with the others.
  std::vector<std::string> replace_with(std::string_view text);

  mutable std::mutex mutex_;
  Holders holders_;
  bool read_once_ = false;
  std::optional<WatchedFiles> file_;
};

/// The key in an "Authorization: Bearer" header, or else the x-api-key header.
std::string key_in(std::string_view authorization, std::string_view api_key);

}  // namespace boxcar
