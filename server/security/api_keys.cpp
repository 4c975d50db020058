#include "server/security/api_keys.h"

#include <openssl/sha.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "engine/base/ascii.h"
#include "engine/base/error_of.h"
#include "engine/formats/input_file.h"
#include "server/base/log.h"
#include "server/base/parsing.h"

namespace boxcar {
namespace {

constexpr size_t kShortestKey = 16;
constexpr std::string_view kNamePrefix = "name=";

std::string digest_of(std::string_view key) {
  std::string digest(SHA256_DIGEST_LENGTH, 0);
  SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

}  // namespace

ApiKeys::ApiKeys(const std::string& path) {
  if (path.empty()) return;
  const auto apply = [this, path](const std::vector<std::string>& contents) {
    const std::vector<std::string> problems = replace_with(contents[0]);
    const bool is_start = !std::exchange(read_once_, true);
    if (problems.empty()) return;
    require(!is_start, quote_path(path), ": ", problems[0]);
    log_warning(cat("Left out the malformed lines of ", quote_path(path), ": ", problems[0]));
  };
  const auto revoke_all = [this, path] {
    // Running out of descriptors says nothing about the file.
    if (access(path.c_str(), R_OK) == 0) return;
    replace_with("");
    log_warning(cat("No API key works until ", quote_path(path), " can be read again"));
  };
  file_.emplace("the API keys", std::vector{path}, apply, revoke_all);
  // Later, an empty file is how every key is revoked.
  const std::lock_guard lock(mutex_);
  require(!holders_.empty(), quote_path(path),
          " has no keys; put one on each line, such as `openssl rand -hex 32` makes");
}

void ApiKeys::read_line(std::string_view line, const std::string& place, Holders& holders) {
  std::istringstream words{std::string(line)};
  std::string key;
  if (!(words >> key) || key.starts_with('#')) return;
  require(key.size() >= kShortestKey && !key.starts_with(kNamePrefix) && is_visible_ascii(key),
          place, " does not start with a key, which is ", kShortestKey,
          " or more ASCII characters; make one with `openssl rand -hex 32`");
  Holder holder{place};
  for (std::string word; words >> word && !word.starts_with('#');) {
    if (word.starts_with(kNamePrefix) && word.size() > kNamePrefix.size()) {
      holder.name = word.substr(kNamePrefix.size());
    } else {
      require(word == "change-models", place,
              ": after the key there may be only name=NAME, change-models and a # comment");
      holder.changes_models = true;
    }
  }
  const auto [kept, is_new] = holders.emplace(digest_of(key), holder);
  // The second line may have been meant to take the right away.
  if (!holder.changes_models) kept->second.changes_models = false;
  require(is_new, place, " has a key that is on an earlier line; keep one");
}

std::vector<std::string> ApiKeys::replace_with(std::string_view text) {
  Holders holders;
  std::vector<std::string> problems;
  int number = 0;
  for (const std::string_view line : split_all(without_byte_order_mark(text), '\n')) {
    const auto error = error_of([&] { read_line(line, cat("line ", ++number), holders); });
    if (error) problems.emplace_back(error->what());
  }
  const std::lock_guard lock(mutex_);
  holders_ = std::move(holders);
  return problems;
}

std::string ApiKeys::check(std::string_view key, Right right) const {
  if (!required() || right == Right::kNone) return "";
  if (key.empty()) {
    fail(Code::kUnauthenticated,
         "this server needs an API key; send it as the header 'Authorization: Bearer KEY'");
  }
  const std::string digest = digest_of(key);
  const std::lock_guard lock(mutex_);
  const auto found = holders_.find(digest);
  if (found == holders_.end()) {
    fail(Code::kUnauthenticated,
         "the API key is not one of this server's; ask its operator for one");
  }
  if (right == Right::kChangeModels && !found->second.changes_models) {
    fail(Code::kPermissionDenied, "the API key ", quote(found->second.name),
         " may not change models; use one that has change-models in the server's file");
  }
  return found->second.name;
}

std::string key_in(std::string_view authorization, std::string_view api_key) {
  std::istringstream words{std::string(authorization)};
  std::string scheme;
  std::string key;
  return words >> scheme >> key && lower_case(scheme) == "bearer" ? key : std::string(api_key);
}

}  // namespace boxcar
