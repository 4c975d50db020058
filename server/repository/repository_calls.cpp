// What clients ask of a repository: to change its models, and to list them.

#include <algorithm>
#include <utility>

#include "server/repository/repository.h"

namespace boxcar {
namespace {

constexpr size_t kMostWaitingChanges = 64;

}  // namespace

void Repository::request(Change change, std::string name, Done done) {
  const auto refusal = error_of([&] {
    if (!options_.allow_changes) {
      fail(Code::kPermissionDenied,
           "calls may not change this server's models; start it with --repository and "
           "--allow-model-changes");
    }
    require(is_model_name(name), quote(name),
            " cannot name a model; the index lists those there are");
    const std::lock_guard lock(mutex_);
    if (stopping_) fail(Code::kUnavailable, "the server is stopping");
    if (requests_.size() >= kMostWaitingChanges) {
      fail(Code::kResourceExhausted, requests_.size(), " changes are waiting; retry later");
    }
    requests_.push_back({change, std::move(name), done});
    wake_.notify_all();
  });
  if (refusal) done(refusal);
}

// The name is only ever looked up in a listing, and never joined to a path.
void Repository::carry_out(const Request& request) {
  const std::string& name = request.name;
  require(!is_fixed(name), quote(name),
          " is a MODEL argument and not in the repository, so it cannot be changed");
  const auto known = entries_.find(name);
  if (request.change == Change::kUnload && known != entries_.end()) {
    known->second.unloaded = true;
    return unload(name);
  }
  const Listings listings = list();
  const auto listing = listings.find(name);
  if (listing == listings.end()) {
    fail(Code::kNotFound, "the repository has no model ", quote(name),
         "; the index lists those it has");
  }
  Entry& entry = entries_[name];
  entry.unloaded = request.change == Change::kUnload;
  if (entry.unloaded) return;

  update(name, listing->second, true);
  if (stopping()) fail(Code::kUnavailable, "the server is stopping");
  require(entry.problem.empty(), quote(name), ": ", entry.problem);
  const int64_t newest = listing->second.versions.begin()->first;
  const std::string& problem = entry.versions[newest].problem;
  require(problem.empty(), "version ", newest, " of ", quote(name), " is not loaded",
          entry.serving ? cat(", and version ", *entry.serving, " is being served") : "", ": ",
          problem);
}

bool Repository::serves_nothing_it_should() const {
  if (!pipeline_.models().empty()) return false;
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(published_, [](const auto& entry) { return !entry.second.unloaded; });
}

std::vector<Repository::Row> Repository::index() const {
  Listings listings;
  if (!options_.root.empty())
    error_of([&] { listings = list_repository(real_root(options_.root)); });
  std::map<std::string, int64_t> served;
  for (const ModelHandle& model : pipeline_.models()) {
    served[model->name] = model->version;
    listings[model->name].versions[model->version];
  }
  std::unique_lock lock(mutex_);
  std::map<std::string, Entry> entries = published_;
  lock.unlock();

  std::vector<Row> rows;
  for (const auto& [name, listing] : listings) {
    Entry& entry = entries[name];
    const auto serving = served.find(name);
    if (listing.versions.empty()) rows.push_back({.name = name, .reason = listing.problem});
    for (const auto& [number, folder] : listing.versions) {
      Row& row = rows.emplace_back(Row{.name = name, .version = std::to_string(number)});
      row.reason = entry.versions[number].problem;
      if (serving != served.end() && serving->second == number) {
        row.state = "READY";
      } else if (entry.loading == number) {
        row = {name, row.version, "LOADING"};
      } else if (entry.unloaded) {
        row.reason = "unloaded";
      } else if (serving != served.end() && serving->second > number) {
        row.reason = "a newer version is being served";
      } else if (row.reason.empty()) {
        row.reason = entry.problem.empty() ? "not loaded yet" : entry.problem;
      }
    }
  }
  return rows;
}

}  // namespace boxcar
