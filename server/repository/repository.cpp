// Which version of each model is served. repository_calls.cpp has what clients ask of it.

#include "server/repository/repository.h"

#include <algorithm>
#include <utility>

#include "engine/formats/input_file.h"
#include "server/pipeline/machine.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUnsettled = "its files are still changing";
/// How soon a model is freed after its last request.
constexpr Seconds kBetweenRetirements{0.05};
constexpr Seconds kRetryWithoutRoom{30};

/// A load that the kernel would end takes the versions that are being served with it.
void check_room(const VersionFiles& files) {
  const size_t needed = 2 * files.largest_bytes;  // As read, and as packed.
  if (const size_t left = memory_left(); needed > left) {
    fail(Code::kResourceExhausted, "loading it takes about ", format_bytes(needed), ", and ",
         format_bytes(left), " of memory is left; unload a model, or raise the limit");
  }
}

}  // namespace

Repository::Repository(const RepositoryOptions& options, Pipeline& pipeline, Hooks hooks)
    : options_(options),
      pipeline_(pipeline),
      hooks_(std::move(hooks)),
      root_(options.root.empty() ? fs::path() : real_root(options.root)) {}

Repository::Listings Repository::list() {
  const fs::path before = std::exchange(root_, real_root(options_.root));
  if (root_ != before) log_info("The repository is now " + quote_path(root_));
  return list_repository(root_);
}

void Repository::scan(bool at_once) {
  if (root_.empty()) return;
  Listings listings;
  const auto error = error_of([&] { listings = list(); });
  const std::string problem = error ? error->what() : "";
  if (std::exchange(root_problem_, problem) != problem && error) {
    log_warning("The models stay as they are: " + problem);
  }
  if (error) return;

  std::vector<std::string> gone;
  for (auto& [name, entry] : entries_) {
    if (!listings.contains(name) && std::exchange(entry.missed, true)) gone.push_back(name);
  }
  for (const std::string& name : gone) {
    unload(name);
    entries_.erase(name);
  }
  for (const auto& [name, listing] : listings) {
    if (!entries_[name].unloaded) update(name, listing, at_once);
  }
  publish();
}

void Repository::update(const std::string& name, const ModelListing& listing, bool at_once) {
  Entry& entry = entries_[name];
  const std::string problem =
      is_fixed(name) ? "a MODEL argument has the same name; rename one of them" : listing.problem;
  if (std::exchange(entry.problem, problem) != problem && !problem.empty()) {
    log_warning(cat(name, ": not loading it from the repository: ", problem));
  }
  std::erase_if(entry.versions,
                [&](const auto& old) { return !listing.versions.contains(old.first); });
  const bool is_missing = entry.serving && !listing.versions.contains(*entry.serving);
  // Missing once may be a folder that is being replaced, which is no reason to go back.
  const bool may_go_back = (std::exchange(entry.missed, is_missing) || at_once) && is_missing;
  if (!problem.empty()) return;

  for (const auto& [number, folder] : listing.versions) {
    if (stopping() || (entry.serving && number < *entry.serving && !may_go_back)) return;
    const ModelSource source{
        .name = name, .location = folder, .version = number, .repository = root_};
    const VersionFiles files = look_at_version(folder, root_);
    Version& version = entry.versions[number];
    const bool settled = std::exchange(version.seen, files.fingerprint) == files.fingerprint;
    if (entry.serving == number && entry.fingerprint == files.fingerprint) {
      version.problem.clear();
      return;
    }
    if (!settled && !at_once) {
      version.problem = kUnsettled;
      version.tried.reset();
    } else if (!files.problem.empty()) {
      note(source, files.problem, entry);
    } else if (at_once || version.tried != files.fingerprint || version.retry < steady_now()) {
      if (try_version(source, files, entry)) return;
    }
  }
}

bool Repository::try_version(const ModelSource& source, const VersionFiles& files, Entry& entry) {
  log_info(cat(source.name, ": loading version ", source.version));
  entry.loading = source.version;
  publish();
  const auto error = error_of([&] {
    check_room(files);
    const ModelHandle model = hooks_.load(source);
    require(look_at_version(source.location, root_).fingerprint == files.fingerprint, kUnsettled);
    if (ModelHandle old = pipeline_.serve(model)) retiring_.push_back(std::move(old));
  });
  entry.loading.reset();
  hooks_.on_load(source.name, !error);

  Version& version = entry.versions[source.version];
  version = {.seen = files.fingerprint};
  if (error) {
    version.tried = files.fingerprint;
    if (error->code() == Code::kResourceExhausted)
      version.retry = after(steady_now(), kRetryWithoutRoom);
    note(source, error->what(), entry);
    return false;
  }
  entry.serving = source.version;
  entry.fingerprint = files.fingerprint;
  entry.missed = false;
  publish();
  log_info(cat(source.name, ": serving version ", source.version));
  return true;
}

void Repository::note(const ModelSource& source, const std::string& problem, Entry& entry) {
  if (std::exchange(entry.versions[source.version].problem, problem) == problem) return;
  log_warning(cat(source.name, ": version ", source.version, " is not loaded",
                  entry.serving ? cat(", and version ", *entry.serving, " goes on serving") : "",
                  ": ", problem));
}

void Repository::unload(const std::string& name) {
  if (!std::exchange(entries_[name].serving, std::nullopt)) return;
  retiring_.push_back(pipeline_.withdraw(name));
  log_info(name + ": unloaded");
}

bool Repository::is_fixed(const std::string& name) const {
  const auto entry = entries_.find(name);
  return (entry == entries_.end() || !entry->second.serving) &&
         std::ranges::count(pipeline_.models(), name, &Model::name) > 0;
}

void Repository::run() {
  const bool watches = !root_.empty() && options_.watch_interval > Seconds(0);
  const auto next_look = [&] {
    return watches ? after(steady_now(), options_.watch_interval) : kNoDeadline;
  };
  const auto retire = [&] {
    for (ModelHandle& model : retiring_) pipeline_.retire(model);
    std::erase(retiring_, nullptr);
  };

  TimePoint look = next_look();
  std::unique_lock lock(mutex_);
  while (true) {
    // Never for ever, which some C libraries take for the past.
    const Seconds longest = retiring_.empty() ? Seconds(3600) : kBetweenRetirements;
    wake_.wait_until(lock, std::min(look, after(steady_now(), longest)),
                     [&] { return stopping_ || !requests_.empty(); });
    if (stopping_) return;
    std::optional<Request> request;
    if (!requests_.empty()) {
      request = std::move(requests_.front());
      requests_.pop_front();
    }
    lock.unlock();
    if (request) {
      const auto error = error_of([&] { carry_out(*request); });
      publish();
      retire();
      request->done(error);
    }
    if (steady_now() >= look) {
      scan(false);
      look = next_look();
    }
    retire();
    lock.lock();
  }
}

void Repository::stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  const std::deque<Request> left = std::exchange(requests_, {});
  lock.unlock();
  wake_.notify_all();
  for (const Request& request : left)
    request.done(Error(Code::kUnavailable, "the server is stopping"));
}

bool Repository::stopping() const {
  const std::lock_guard lock(mutex_);
  return stopping_;
}

void Repository::publish() {
  std::unique_lock lock(mutex_);
  published_ = entries_;
  lock.unlock();
  hooks_.on_change();
}

}  // namespace boxcar
