#pragma once

#include <optional>
#include <set>
#include <string>

#include "engine/formats/model_folder.h"
#include "server/loading/download_observer.h"
#include "server/loading/http_client.h"
#include "server/loading/hub_cache.h"
#include "server/loading/hub_environment.h"
#include "server/loading/model_source.h"

namespace boxcar {

/// A repository on the Hugging Face hub, whose files are downloaded into the hub's cache as they
/// are asked for. All come from one commit: the first that the hub names. Offline, it is the cached
/// commit, and files that were never downloaded are missing. Not thread-safe.
class HubFolder final : public ModelFolder {
 public:
  HubFolder(ModelSource source, HubEnvironment environment, const DownloadObserver& observer);

  std::optional<std::filesystem::path> find(const std::string& name) override;
  std::string default_weights() override;

  /// Whether an earlier download of this revision is there to fall back on.
  bool has_cached_copy() const;

  /// One of the files found so far whose bytes do not have the checksum that the cache names them
  /// by. It reads them all, so it is for explaining a failure.
  std::optional<std::filesystem::path> damaged_file() const;

  /// Makes this commit the one to use offline. Call it once the model has loaded, so that an
  /// update that breaks off leaves the earlier copy in use.
  void keep() const;

 private:
  struct RemoteFile {
    std::string etag;
    std::optional<uint64_t> size;
  };

  std::optional<std::filesystem::path> obtain(const std::string& name);
  std::string url_of(const std::string& name) const;
  HttpReply send(HttpRequest request);
  HttpReply ask(const std::string& name);
  std::optional<RemoteFile> look_up(const std::string& name);
  void fetch(const std::string& name, const RemoteFile& remote);
  [[noreturn]] void refuse(const HttpReply& reply) const;

  const ModelSource source_;
  const HubEnvironment environment_;
  const DownloadObserver& observer_;
  const HubCache cache_;
  HttpClient http_;
  std::string token_ = environment_.token;  ///< Empty once it has turned out to be in the way.
  std::string commit_;
  std::set<std::filesystem::path> found_;
};

}  // namespace boxcar
