#include "server/security/watched_files.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "engine/base/error_of.h"
#include "engine/formats/input_file.h"
#include "server/base/log.h"

namespace boxcar {
namespace {

constexpr size_t kMaxBytes = size_t{4} << 20U;
constexpr std::chrono::milliseconds kBetweenReads{500};

}  // namespace

WatchedFiles::WatchedFiles(std::string what, std::vector<std::string> paths, Apply apply,
                           std::function<void()> on_unreadable)
    : what_(std::move(what)),
      paths_(std::move(paths)),
      apply_(std::move(apply)),
      on_unreadable_(std::move(on_unreadable)) {
  const Reading first = read();
  require(first.failure.empty(), "cannot read ", what_, ": ", first.failure);
  apply_(first.contents);
  thread_ = std::jthread([this, first](const std::stop_token& stop) { watch(first, stop); });
}

// Contents and not times, since Kubernetes and certbot change a link above the file.
WatchedFiles::Reading WatchedFiles::read() const {
  Reading reading;
  const auto error = error_of([&] {
    for (const std::string& path : paths_) {
      reading.contents.push_back(read_text_file(path, kMaxBytes));
    }
  });
  if (error) reading.failure = error->what();
  return reading;
}

void WatchedFiles::watch(Reading tried, const std::stop_token& stop) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  Reading last = tried;
  while (!never.wait_for(lock, stop, kBetweenReads, [&] { return stop.stop_requested(); })) {
    const Reading now = read();
    if (std::exchange(last, now) != now || std::exchange(tried, now) == now) continue;
    if (!now.failure.empty() && on_unreadable_) on_unreadable_();
    const auto error = error_of([&] {
      require(now.failure.empty(), now.failure);
      apply_(now.contents);
    });
    if (error) {
      log_warning(cat("Did not reload ", what_, ": ", error->what()));
    } else {
      log_info("Reloaded " + what_);
    }
  }
}

}  // namespace boxcar
