#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "server/cameras/camera_counts.h"
#include "server/cameras/cameras.h"

namespace boxcar {

/// The watchers of one camera. Thread-safe. It must outlive their watches.
class CameraAudience {
 public:
  /// The result for watchers with these options, or null if they get none.
  using Results = std::function<CameraResultHandle(const WatchOptions&)>;

  /// The watch holds `ticket` for as long as it lives.
  std::unique_ptr<CameraWatch> add(const WatchOptions& options, std::function<void()> wake,
                                   std::shared_ptr<void> ticket);

  /// What at least one watcher asks for.
  WatchOptions wishes() const;

  /// Calls `results` at most once for each kind of watcher. It never waits for one.
  void publish(const Results& results);
  /// To those who have not heard of this outage. Outages are numbered from 1.
  void publish_outage(int64_t outage, const CameraResultHandle& result);

  void count(CameraCounts& counts) const;

 private:
  class Watch;

  mutable std::mutex mutex_;  ///< Held while a watcher is woken.
  std::vector<Watch*> watches_;
  int64_t lost_results_ = 0;
};

}  // namespace boxcar
