#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "server/loading/model_source.h"
#include "server/pipeline/pipeline.h"
#include "server/repository/repository_folder.h"

namespace boxcar {

struct RepositoryOptions {
  std::string root;            ///< Empty for none.
  Seconds watch_interval{2};   ///< 0 leaves changes to calls.
  bool allow_changes = false;  ///< By call.
};

/// Keeps a pipeline serving the newest version that loads, of each model in a folder. One thread
/// calls scan() and run(); the rest is thread-safe.
class Repository {
 public:
  struct Hooks {
    std::function<ModelHandle(const ModelSource&)> load;
    std::function<void(const std::string& name, bool succeeded)> on_load;
    /// What serves_nothing_it_should() says may have changed.
    std::function<void()> on_change;
  };

  enum class Change { kLoad, kUnload };
  using Done = std::function<void(std::optional<Error>)>;

  struct Row {
    std::string name;
    std::string version;
    const char* state = "UNAVAILABLE";  ///< Or READY or LOADING.
    std::string reason;
  };

  /// Fails if there is a root and it is not a folder.
  Repository(const RepositoryOptions& options, Pipeline& pipeline, Hooks hooks);

  /// Looks at the folder once. Files that are new wait for the next look, unless `at_once`. A model
  /// that fails is logged.
  void scan(bool at_once);
  /// Watches, and makes the changes that are asked for, until stop().
  void run();
  void stop();

  /// `done` is called once: here if the change is refused, or else by run() when it has been made.
  void request(Change change, std::string name, Done done);

  /// Every version on disk or being served, and the pipeline's other models. It reads the disk.
  std::vector<Row> index() const;

  /// Whether the pipeline has no model, though the folder has one that no call has unloaded.
  bool serves_nothing_it_should() const;

 private:
  using Listings = std::map<std::string, ModelListing>;

  struct Version {
    size_t seen = 0;              ///< Its fingerprint at the last look.
    std::optional<size_t> tried;  ///< The fingerprint that `problem` came from loading.
    TimePoint retry = kNoDeadline;
    std::string problem;
  };
  struct Entry {
    std::optional<int64_t> serving;
    size_t fingerprint = 0;  ///< Of what is being served.
    std::optional<int64_t> loading;
    bool unloaded = false;  ///< By a call, so that watching leaves it alone.
    bool missed = false;    ///< What is being served was not there at the last look.
    std::string problem;    ///< With its folder.
    std::map<int64_t, Version> versions;
  };
  struct Request {
    Change change;
    std::string name;
    Done done;
  };

  /// Follows the root to where it leads now, since it may be a link, and lists that.
  Listings list();
  void update(const std::string& name, const ModelListing& listing, bool at_once);
  bool try_version(const ModelSource& source, const VersionFiles& files, Entry& entry);
  void note(const ModelSource& source, const std::string& problem, Entry& entry);
  void unload(const std::string& name);
  void carry_out(const Request& request);
  bool is_fixed(const std::string& name) const;
  void publish();
  bool stopping() const;

  const RepositoryOptions options_;
  Pipeline& pipeline_;
  const Hooks hooks_;

  // For the one thread.
  std::filesystem::path root_;
  std::map<std::string, Entry> entries_;
  std::vector<ModelHandle> retiring_;
  std::string root_problem_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::map<std::string, Entry> published_;
  std::deque<Request> requests_;
  bool stopping_ = false;
};

}  // namespace boxcar
