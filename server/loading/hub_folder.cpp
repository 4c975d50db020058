#include "server/loading/hub_folder.h"

#include <utility>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "engine/formats/digest.h"
#include "server/loading/cache_files.h"
#include "server/loading/download.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

std::string etag_of(const HttpReply& reply) {
  std::string etag = reply.header("x-linked-etag");
  if (etag.empty()) etag = reply.header("etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

/// An ETag that is neither of the hub's two kinds of hash rules nothing out.
bool fits_etag(const InputFile& file, const std::string& etag) {
  if (is_hex(etag, 64)) return sha256(file) == etag;
  return !is_hex(etag, 40) || git_blob_sha1(file) == etag;
}

}  // namespace

HubFolder::HubFolder(ModelSource source, HubEnvironment environment,
                     const DownloadObserver& observer)
    : source_(std::move(source)),
      environment_(std::move(environment)),
      observer_(observer),
      cache_(environment_.cache, source_.location) {
  if (environment_.offline) {
    commit_ = cache_.commit_of(source_.revision);
    if (commit_.empty()) {
      fail(Code::kNotFound, "it is not in the cache at ", quote_path(environment_.cache),
           "; to download it, unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE");
    }
  } else if (is_hex(source_.revision, 40)) {
    commit_ = source_.revision;
  }
}

std::optional<fs::path> HubFolder::find(const std::string& name) {
  require(stays_inside(name), quote(name), " is outside the repository");
  std::optional<fs::path> path = obtain(name);
  if (path) found_.insert(*path);
  return path;
}

std::optional<fs::path> HubFolder::obtain(const std::string& name) {
  const auto path = [&] { return cache_.snapshot(commit_) / name; };
  if (!commit_.empty()) {
    if (file_exists(path())) return path();
    if (environment_.offline || cache_.is_known_missing(commit_, name)) return std::nullopt;
  }
  const std::optional<RemoteFile> remote = look_up(name);
  if (!remote) return std::nullopt;
  if (!file_exists(path())) {
    fetch(name, *remote);
    link_atomically(path(), cache_.blob(remote->etag));
  }
  return path();
}

std::string HubFolder::default_weights() {
  for (const std::string& name : transformers_weights_names()) {
    if (find(name)) return name;
  }
  if (environment_.offline) {
    fail(Code::kNotFound, "its weights are not in the cache at ", quote_path(environment_.cache),
         "; load it once with the hub in reach");
  }
  fail(Code::kNotFound, origin_of(environment_.endpoint),
       " has no model.safetensors or pytorch_model.bin for it; check its name, or name its weights "
       "with --set weights=FILE");
}

bool HubFolder::has_cached_copy() const { return !cache_.commit_of(source_.revision).empty(); }

std::optional<fs::path> HubFolder::damaged_file() const {
  for (const fs::path& path : found_) {
    std::error_code error;
    const std::string etag = fs::read_symlink(path, error).filename();
    try {
      if (!fits_etag(InputFile(path), etag)) return path;
    } catch (const Error&) {
      return std::nullopt;  // Whatever keeps it from being read is the better explanation.
    }
  }
  return std::nullopt;
}

void HubFolder::keep() const { cache_.remember_commit(source_.revision, commit_); }

std::string HubFolder::url_of(const std::string& name) const {
  return cat(environment_.endpoint, '/', source_.location, "/resolve/",
             url_encode(commit_.empty() ? source_.revision : commit_), '/', url_encode_path(name));
}

// The hub refuses an expired token even for a model that needs none.
HttpReply HubFolder::send(HttpRequest request) {
  request.token = token_;
  HttpReply reply = http_.send(request);
  if (reply.status != 401 || token_.empty()) return reply;
  request.token.clear();
  HttpReply anonymous = http_.send(request);
  if (anonymous.is_temporary_failure()) return anonymous;
  if (anonymous.status == 401 || anonymous.status == 403 ||
      anonymous.header("x-error-code") == "RepoNotFound") {
    return reply;
  }
  token_.clear();
  if (observer_.notice) observer_.notice("the hub refuses your token; going on without it");
  return anonymous;
}

// The hub describes a large file in its redirect to the storage host, whose own headers say
// nothing of use. Other redirects lead to a repository's new name, or from a mirror.
HttpReply HubFolder::ask(const std::string& name) {
  std::string commit;
  HttpRequest request{.url = url_of(name),
                      .timeout_seconds = environment_.metadata_timeout_seconds};
  request.on_tick = [&] { check_cancelled(observer_); };
  request.on_redirect = [&](const HttpReply& reply) {
    if (commit.empty()) commit = reply.header("x-repo-commit");
    return reply.header("x-linked-etag").empty();
  };
  // With a copy to fall back on, starting quickly matters more than trying hard.
  const int attempts = has_cached_copy() ? 1 : kMaxAttempts;
  for (int failures = 1;; ++failures) {
    uint64_t asked_seconds = 0;
    try {
      HttpReply reply = send(request);
      asked_seconds = reply.seconds_to_wait();
      if (reply.is_temporary_failure()) refuse(reply);
      reply.headers.emplace("x-repo-commit", commit);
      return reply;
    } catch (const Error& error) {
      if (error.code() != Code::kUnavailable || failures == attempts) throw;
      back_off(failures, asked_seconds, observer_);
    }
  }
}

std::optional<HubFolder::RemoteFile> HubFolder::look_up(const std::string& name) {
  const HttpReply reply = ask(name);
  const std::string commit = reply.header("x-repo-commit");
  if (commit_.empty() && is_plain_name(commit)) commit_ = commit;

  const std::string code = reply.header("x-error-code");
  if (reply.status == 404 && (code.empty() || code == "EntryNotFound")) {
    // A mirror's bare 404 may only mean that it leaves the file out, which Python must not be told.
    if (!code.empty() && !commit_.empty()) cache_.remember_missing(commit_, name);
    return std::nullopt;
  }
  if (reply.status >= 400) refuse(reply);

  RemoteFile remote{etag_of(reply), reply.number("x-linked-size")};
  if (!remote.size && reply.is_success()) remote.size = reply.number("content-length");
  if (commit_.empty() || !is_plain_name(remote.etag)) {
    fail(Code::kUnavailable, origin_of(environment_.endpoint),
         " does not answer as the hub does; check HF_ENDPOINT and any proxy");
  }
  return remote;
}

void HubFolder::fetch(const std::string& name, const RemoteFile& remote) {
  const std::string& etag = remote.etag;
  if (!is_hex(etag, 64) && !is_hex(etag, 40) && observer_.notice) {
    observer_.notice("the server gives no checksum for " + quote(name) + ", only its size");
  }
  download({.name = name,
            .url = url_of(name),
            .token = token_,
            .timeout_seconds = environment_.download_timeout_seconds,
            .destination = cache_.blob(etag),
            .lock = cache_.lock(etag),
            .size = remote.size,
            .has_right_checksum = [&](const InputFile& file) { return fits_etag(file, etag); }},
           http_, observer_);
}

void HubFolder::refuse(const HttpReply& reply) const {
  const std::string hub = origin_of(environment_.endpoint);
  const std::string code = reply.header("x-error-code");
  if (code == "RevisionNotFound") {
    fail(Code::kNotFound, "it has no branch, tag or commit ", quote(source_.revision));
  }
  if (code == "GatedRepo") {
    fail(Code::kUnavailable, "it is gated; accept its terms at ", hub, '/', source_.location,
         ", and set HF_TOKEN");
  }
  if (reply.status == 401 || reply.status == 403 || reply.status == 404) {
    fail(Code::kUnavailable, hub, " has no such model, or it is private (HTTP ", reply.status,
         "); check its name, and ",
         environment_.token.empty() ? "set HF_TOKEN if it is private" : "that your token is valid");
  }
  fail(Code::kUnavailable, hub, " answers HTTP ", reply.status, "; try again later");
}

}  // namespace boxcar
