#include "server/cameras/camera_feed.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "engine/base/error_of.h"
#include "server/base/log.h"
#include "server/cameras/without_url.h"
#include "server/video/video_source.h"

namespace boxcar {
namespace {

constexpr Seconds kFirstBackoff{0.5};
constexpr Seconds kLongestBackoff{10};
/// A connection that fails sooner than this does not reset the backoff.
constexpr Seconds kSteadyConnection{5};

void sleep_until(TimePoint until, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, until, [] { return false; });
}

}  // namespace

CameraFeed::CameraFeed(const CameraOptions& camera, Seconds timeout, Pipeline& pipeline)
    : camera_(camera), timeout_(timeout), pipeline_(pipeline), is_file_(!is_live(camera.url)) {}

void CameraFeed::run(const std::stop_token& stop) {
  // Cameras that failed together should not all come knocking together.
  std::minstd_rand random(std::random_device{}());
  std::uniform_real_distribution<double> jitter(0.75, 1);
  Seconds backoff = kFirstBackoff;
  while (!stop.stop_requested()) {
    const int64_t before = frames_;
    const std::optional<Error> error = error_of([&] { read(stop); });
    if (stop.stop_requested()) return;
    // A file starts again at once, unless it is a still, which would take a process for each frame.
    if (!error && is_file_ && frames_ > before) {
      sleep_until(after(connected_at_, kFirstBackoff), stop);
      continue;
    }
    if (frames_ > before && last_arrival_ - connected_at_ >= kSteadyConnection) {
      backoff = kFirstBackoff;
    }
    note_outage(error.value_or(Error(Code::kUnavailable, "its stream ended")));
    sleep_until(after(steady_now(), backoff * jitter(random)), stop);
    backoff = std::min(2 * backoff, kLongestBackoff);
  }
}

void CameraFeed::read(const std::stop_token& stop) {
  VideoOptions options;
  options.max_frame_pixels = pipeline_.options().max_image_pixels;
  options.stall_timeout = timeout_;
  options.is_camera = true;
  options.checks_certificate = !camera_.trusts_any_certificate;
  options.cancelled = stop;
  VideoReader reader(camera_.url, options);
  double start = 0;
  for (bool is_first = true; std::optional<VideoFrame> frame = reader.next(); is_first = false) {
    if (is_first) {
      connected_at_ = steady_now();
      start = frame->seconds;
    }
    if (is_file_) sleep_until(after(connected_at_, Seconds(frame->seconds - start)), stop);
    hold(std::move(*frame), is_first);
  }
}

void CameraFeed::hold(VideoFrame frame, bool is_first) {
  // The source's times are the more even, but they start again with each connection, and may jump.
  const TimePoint now = steady_now();
  const double step = frame.seconds - std::exchange(source_seconds_, frame.seconds);
  const bool is_sound = !is_first && step > 0 && step <= timeout_.count();
  if (frames_ > 0) seconds_ += is_sound ? step : Seconds(now - last_arrival_).count();
  last_arrival_ = now;
  frame.index = frames_++;
  frame.seconds = std::round(seconds_ * 1e6) / 1e6;

  const Size size = frame.size;
  CameraFrame held;
  held.video = std::move(frame);
  held.arrival = now;
  std::optional<CameraFrame> old;
  std::unique_lock lock(mutex_);
  old.swap(newest_);
  if (old) ++skipped_;
  lock.unlock();
  old.reset();  // Its room is for the new one.
  held.refusal = error_of([&] { held.reservation = pipeline_.reserve(held.video.pixels.size()); });
  if (held.refusal) std::string().swap(held.video.pixels);

  lock.lock();
  newest_ = std::move(held);
  const bool was_connected = std::exchange(connected_, true);
  lock.unlock();
  changed_.notify_all();
  if (was_connected) return;
  log_info(cat("Camera ", quote(camera_.name), " is connected, at ", size.width, "x", size.height));
}

void CameraFeed::note_outage(const Error& error) {
  const std::string reason = without_url(error.what(), camera_.url);
  std::unique_lock lock(mutex_);
  const bool is_new = std::exchange(connected_, false) || reason != outage_.reason;
  if (newest_) ++skipped_;
  newest_.reset();
  ++outage_.number;
  outage_.reason = reason;
  outage_is_news_ = true;
  lock.unlock();
  changed_.notify_all();
  if (!is_new) return;
  log_warning(cat("Camera ", quote(camera_.name), " is down, and will be tried again: ", reason));
}

CameraFeed::News CameraFeed::wait(TimePoint due, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, stop, due, [this] { return outage_is_news_; });
  changed_.wait(lock, stop, [this] { return outage_is_news_ || newest_; });
  if (stop.stop_requested()) return {};
  if (std::exchange(outage_is_news_, false) || !newest_) return outage_;
  News frame = std::move(*newest_);
  newest_.reset();
  return frame;
}

void CameraFeed::repeat_outage() {
  const std::lock_guard lock(mutex_);
  if (connected_ || outage_.number == 0) return;
  outage_is_news_ = true;
  changed_.notify_all();
}

void CameraFeed::describe(CameraStatus& status) const {
  const std::lock_guard lock(mutex_);
  status.connected = connected_;
  if (!connected_) status.error = outage_.number > 0 ? outage_.reason : "it is being opened";
}

void CameraFeed::count(CameraCounts& counts) const {
  const std::lock_guard lock(mutex_);
  counts.connected = connected_;
  counts.skipped = skipped_;
  counts.outages = outage_.number;
}

}  // namespace boxcar
