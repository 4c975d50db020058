#include "server/cameras/camera_audience.h"

#include <array>
#include <deque>
#include <utility>

namespace boxcar {
namespace {

/// Enough to ride out a hiccup of the network, and little enough to catch up at once.
constexpr size_t kResultsKept = 8;

}  // namespace

class CameraAudience::Watch final : public CameraWatch {
 public:
  Watch(CameraAudience& audience, const WatchOptions& options, std::function<void()> wake,
        std::shared_ptr<void> ticket)
      : options(options), audience_(audience), wake_(std::move(wake)), ticket_(std::move(ticket)) {}
  ~Watch() override {
    const std::lock_guard lock(audience_.mutex_);
    std::erase(audience_.watches_, this);
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  CameraResultHandle take() override {
    const std::lock_guard lock(mutex_);
    if (results_.empty()) return nullptr;
    CameraResultHandle oldest = std::move(results_.front());
    results_.pop_front();
    return oldest;
  }

  /// Under the audience's mutex.
  void give(const CameraResultHandle& result) {
    {
      const std::lock_guard lock(mutex_);
      results_.push_back(result);
      if (results_.size() > kResultsKept) {
        results_.pop_front();
        ++audience_.lost_results_;
      }
    }
    wake_();
  }

  const WatchOptions options;
  int64_t last_outage = 0;  ///< Under the audience's mutex.

 private:
  CameraAudience& audience_;
  const std::function<void()> wake_;
  const std::shared_ptr<void> ticket_;
  std::mutex mutex_;
  std::deque<CameraResultHandle> results_;
};

std::unique_ptr<CameraWatch> CameraAudience::add(const WatchOptions& options,
                                                 std::function<void()> wake,
                                                 std::shared_ptr<void> ticket) {
  auto watch = std::make_unique<Watch>(*this, options, std::move(wake), std::move(ticket));
  const std::lock_guard lock(mutex_);
  watches_.push_back(watch.get());
  return watch;
}

WatchOptions CameraAudience::wishes() const {
  const std::lock_guard lock(mutex_);
  WatchOptions any;
  for (const Watch* watch : watches_) {
    any.track = any.track || watch->options.track;
    any.pictures = any.pictures || watch->options.pictures;
  }
  return any;
}

void CameraAudience::publish(const Results& results) {
  std::array<CameraResultHandle, 4> kinds;
  std::array<bool, 4> made{};
  const std::lock_guard lock(mutex_);
  for (Watch* watch : watches_) {
    const size_t kind = (watch->options.track ? 2 : 0) + (watch->options.pictures ? 1 : 0);
    if (!std::exchange(made[kind], true)) kinds[kind] = results(watch->options);
    if (kinds[kind]) watch->give(kinds[kind]);
  }
}

void CameraAudience::publish_outage(int64_t outage, const CameraResultHandle& result) {
  const std::lock_guard lock(mutex_);
  for (Watch* watch : watches_) {
    if (std::exchange(watch->last_outage, outage) != outage) watch->give(result);
  }
}

void CameraAudience::count(CameraCounts& counts) const {
  const std::lock_guard lock(mutex_);
  counts.watchers = std::ssize(watches_);
  counts.lost_results = lost_results_;
}

}  // namespace boxcar
