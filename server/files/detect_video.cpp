#include "server/files/detect_video.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <future>
#include <mutex>
#include <thread>

#include "engine/base/error_of.h"
#include "server/base/progress.h"
#include "server/pipeline/tracked_limits.h"
#include "server/tracking/tracker.h"
#include "server/video/file_signs.h"
#include "server/video/video_source.h"

namespace boxcar {
namespace {

// The pauses double, and add up to about 5 seconds.
constexpr int kRetries = 7;
constexpr Seconds kFirstPause{0.04};
/// Frames that wait their turn may take one part in this many of the memory budget.
constexpr size_t kWaitingShare = 8;

struct Answered {
  VideoFrame frame;
  Reply reply;
};

/// Reads a video on a thread of its own, and sends its frames to the service.
class FrameSender {
 public:
  FrameSender(ImageService& service, const std::string& source, DetectVideoOptions options)
      : service_(service),
        options_(std::move(options)),
        room_(service.spare_memory() / kWaitingShare),
        on_cancel_(options_.reading.cancelled, [this] { stop_.request_stop(); }),
        thread_([this, source] { end(error_of([&] { read(source); })); }) {}

  ~FrameSender() {
    stop_.request_stop();
    thread_.join();
  }

  /// Empty at the end. It fails where the reader did.
  std::optional<Answered> next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !pending_.empty() || ended_; });
    if (pending_.empty() && error_) fail(error_->code(), error_->what());
    if (pending_.empty()) return std::nullopt;
    std::future<Answered> oldest = std::move(pending_.front());
    pending_.pop_front();
    changed_.notify_all();
    lock.unlock();
    return oldest.get();
  }

  /// In seconds, or 0 if it is unknown.
  double duration() const { return duration_; }

 private:
  void read(const std::string& source) {
    VideoOptions reading = options_.reading;
    reading.cancelled = stop_.get_token();
    VideoReader reader(source, reading);
    const auto concurrency = static_cast<size_t>(service_.concurrency());
    while (std::optional<VideoFrame> frame = reader.next()) {
      duration_ = reader.duration().value_or(0);
      const size_t most = std::clamp<size_t>(room_ / frame->pixels.size(), 1, concurrency);
      std::unique_lock lock(mutex_);
      // A live frame is sent only when next() asks for it, so a newer one can take its place.
      const bool live = reader.is_live();
      if (live) pending_.clear();
      if (!changed_.wait(lock, stop_.get_token(), [&] { return pending_.size() < most; })) {
        fail(Code::kCancelled, "the video was stopped");
      }
      pending_.push_back(std::async(live ? std::launch::deferred : std::launch::async,
                                    &FrameSender::send, this, std::move(*frame)));
      changed_.notify_all();
    }
  }

  void end(std::optional<Error> error) {
    const std::lock_guard lock(mutex_);
    error_ = std::move(error);
    ended_ = true;
    changed_.notify_all();
  }

  Answered send(VideoFrame frame) {
    for (int retries = 0;;) {
      const int64_t answered = answered_;
      ++in_flight_;
      Reply reply = service_.detect({.image = frame.pixels,
                                     .pixels = PixelLayout{frame.size.width, frame.size.height},
                                     .options = options_.request,
                                     .cancelled = stop_.get_token()});
      const bool alone = --in_flight_ == 0;
      const bool no_room = reply.error && reply.error->code() == Code::kResourceExhausted;
      if (!no_room || retries == kRetries || stop_.stop_requested()) {
        ++answered_;
        if (!options_.keeps_pixels) std::string().swap(frame.pixels);
        return {std::move(frame), std::move(reply)};
      }
      // Our own frames may be what fills it, however long they take. Only others' use up retries.
      std::this_thread::sleep_for(kFirstPause * (1 << retries));
      retries = answered_ != answered ? 0 : retries + (alone ? 1 : 0);
    }
  }

  ImageService& service_;
  const DetectVideoOptions options_;
  const size_t room_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> on_cancel_;
  std::atomic<double> duration_ = 0;
  std::atomic<int> in_flight_ = 0;
  std::atomic<int64_t> answered_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool ended_ = false;
  std::optional<Error> error_;
  std::deque<std::future<Answered>> pending_;  ///< Each waits for its thread when it is destroyed.
  std::thread thread_;
};

}  // namespace

bool is_video(const std::string& argument) {
  if (is_url(argument) || is_camera_device(argument)) return true;
  std::error_code ignored;
  if (has_image_extension(argument) || std::filesystem::is_directory(argument, ignored)) {
    return false;
  }
  return has_video_extension(argument) || starts_as_video(argument);
}

void detect_video(ImageService& service, const std::string& source,
                  const DetectVideoOptions& options,
                  const std::function<void(VideoFrame, const Reply&)>& take) {
  DetectVideoOptions sending = options;
  const ImageService::Thresholds model = service.thresholds();
  TrackedLimits limits;
  std::optional<Tracker> tracker;
  if (options.request.track) {
    tracker.emplace();
    limits = TrackedLimits::take_from(sending.request, model.usual, model.least);
  }

  FrameSender sender(service, source, std::move(sending));
  std::optional<Progress> progress;
  uint64_t count = 0;
  while (std::optional<Answered> answered = sender.next()) {
    auto& [frame, reply] = *answered;
    if (options.reading.cancelled.stop_requested()) fail(Code::kCancelled, "the video was stopped");
    if (reply.error) fail(reply.error->code(), "frame ", frame.index, ": ", reply.error->what());
    if (tracker) {
      tracker->update(frame.seconds, limits.threshold, reply.detections);
      limits.cut(reply.detections);
    }

    const auto total = static_cast<uint64_t>(sender.duration() * 1000);
    const auto done = static_cast<uint64_t>(std::max(frame.seconds, 0.0) * 1000);
    if (!progress) {
      progress.emplace(total > 0 ? "detecting" : "frames detected in", total,
                       total > 0 ? Progress::Unit::kMilliseconds : Progress::Unit::kItems);
    }
    progress->erase();
    take(std::move(frame), reply);
    progress->update(total > 0 ? done : ++count);
  }
}

}  // namespace boxcar
