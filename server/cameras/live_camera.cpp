#include "server/cameras/live_camera.h"

#include <pthread.h>

#include <algorithm>
#include <future>
#include <utility>

#include "engine/base/error_of.h"
#include "preprocessing/draw/encode.h"
#include "server/base/log.h"
#include "server/pipeline/tracked_limits.h"

namespace boxcar {
namespace {

constexpr const char* kProtocol = "camera";
constexpr int kLongestPictureSide = 960;
constexpr Seconds kBetweenWarnings{60};

Detections above(float threshold, Detections found) {
  std::vector<char> kept(found.size());
  for (size_t i = 0; i < kept.size(); ++i) kept[i] = found.scores[i] > threshold ? 1 : 0;
  found.keep_rows(kept);
  return found;
}

}  // namespace

bool is_from_camera(const Reply& reply) {
  return reply.call && std::string_view(reply.call->protocol) == kProtocol;
}

LiveCamera::LiveCamera(const CameraOptions& options, Seconds timeout, Pipeline& pipeline)
    : options_(options),
      pipeline_(pipeline),
      call_(std::make_shared<CallRecord>(kProtocol, options.name, "", "")),
      feed_(options, timeout, pipeline),
      model_(options.model) {
  counts_.name = options.name;
}

void LiveCamera::check_model(const ModelTable& models, bool more_may_come) {
  require(!options_.model.empty() || models.all().size() <= 1,
          "several models are served, so choose one with --camera-set ", options_.name,
          ".model=MODEL, or for every camera with --camera-set model=MODEL");
  ModelHandle model;
  if (const auto missing = error_of([&] { model = models.find(options_.model, {}); })) {
    if (more_may_come) return;
    throw Error(*missing);
  }
  require(model->signature().takes_images, "the model ", quote(model->name),
          " takes plain tensors and not images; choose a detector");
  const RequestOptions& asked = options_.request;
  if (asked.threshold) model->info().check_threshold(*asked.threshold);
  [[maybe_unused]] const ClassFilter known(asked.labels, model->info().labels);
  const std::lock_guard lock(mutex_);
  model_ = model->name;
}

void LiveCamera::start(const std::stop_token& stop) {
  reading_ = std::jthread([this, stop] {
    pthread_setname_np(pthread_self(), "camera-read");
    feed_.run(stop);
  });
  detecting_ = std::jthread([this, stop] {
    pthread_setname_np(pthread_self(), "camera-detect");
    run(stop);
  });
}

void LiveCamera::run(const std::stop_token& stop) {
  const Seconds period(options_.fps > 0 ? 1 / options_.fps : 0);
  TimePoint due = steady_now();
  while (!stop.stop_requested()) {
    CameraFeed::News news = feed_.wait(due, stop);
    if (const auto* outage = std::get_if<CameraOutage>(&news)) {
      const Error error(Code::kUnavailable, "the camera is down: " + outage->reason);
      audience_.publish_outage(outage->number, result(error));
    } else if (auto* frame = std::get_if<CameraFrame>(&news)) {
      // A frame that is a little late does not put off the next, or the rate would fall short.
      due = std::max(after(due, period), after(steady_now(), period / 2));
      frame_ = frame->video.index;
      seconds_ = frame->video.seconds;
      const std::optional<Error> error = error_of([&] { answer(std::move(*frame), stop); });
      if (error && !stop.stop_requested()) publish_failure(*error);
    }
  }
}

void LiveCamera::answer(CameraFrame frame, const std::stop_token& stop) {
  if (frame.refusal) throw Error(*frame.refusal);
  const WatchOptions wishes = audience_.wishes();
  const bool tracks = options_.request.track || wishes.track;
  const Size size = frame.video.size;

  Request request;
  request.pinned = find_model();
  request.call = call_;
  request.cancelled = stop;
  request.options = options_.request;
  const DetectorInfo& info = request.pinned->info();
  TrackedLimits limits;
  if (tracks)
    limits = TrackedLimits::take_from(request.options, info.score_threshold, info.score_floor);
  Image small;
  if (wishes.pictures) small = reduced(frame.video.pixels, size, kLongestPictureSide);
  request.pixels = PixelLayout{.width = size.width, .height = size.height};
  request.image = std::move(frame.video.pixels);
  frame.reservation.reset();  // The pipeline counts the pixels from here on.

  std::future<Reply> pending = pipeline_.submit(std::move(request));
  const std::string picture = wishes.pictures ? preview_jpeg(small) : std::string();
  small = {};
  Reply plain = pending.get();
  if (plain.error) throw Error(*plain.error);
  plain.call.reset();
  Reply tracked;
  if (tracks) {
    tracked = plain;
    tracker_.update(seconds_, limits.threshold, tracked.detections);
    limits.cut(tracked.detections);
    plain.detections = above(limits.threshold, std::move(plain.detections));
    limits.cut(plain.detections);
  }
  {
    const std::lock_guard lock(mutex_);
    ++counts_.answered;
    counts_.delay_seconds = Seconds(steady_now() - frame.arrival).count();
  }
  audience_.publish([&](const WatchOptions& watcher) -> CameraResultHandle {
    // A watcher who came while this frame was under way starts with the next.
    if ((watcher.track && !tracks) || (watcher.pictures && !wishes.pictures)) return nullptr;
    const bool gets_tracks = watcher.track || options_.request.track;
    const std::shared_ptr<CameraResult> made = result(gets_tracks ? tracked : plain);
    made->tracked = gets_tracks;
    if (watcher.pictures) made->picture = picture;
    return made;
  });
}

void LiveCamera::publish_failure(const Error& error) {
  {
    const std::lock_guard lock(mutex_);
    ++counts_.failed;
  }
  if (const TimePoint now = steady_now(); now >= quiet_until_) {
    quiet_until_ = after(now, kBetweenWarnings);
    log_warning(cat("A frame of camera ", quote(options_.name), " failed: ", error.what()));
  }
  audience_.publish([&](const WatchOptions&) { return result(error); });
}

std::shared_ptr<CameraResult> LiveCamera::result(Reply reply) const {
  auto made = std::make_shared<CameraResult>();
  made->camera = options_.name;
  made->frame = frame_;
  made->seconds = seconds_;
  made->reply = std::move(reply);
  return made;
}

CameraResultHandle LiveCamera::result(const Error& error) const {
  Reply reply;
  reply.error = error;
  return result(std::move(reply));
}

ModelHandle LiveCamera::find_model() {
  ModelHandle model = pipeline_.find_model(model_name());
  const std::lock_guard lock(mutex_);
  model_ = model->name;
  return model;
}

std::string LiveCamera::model_name() const {
  const std::lock_guard lock(mutex_);
  return model_;
}

std::unique_ptr<CameraWatch> LiveCamera::watch(const WatchOptions& options,
                                               std::function<void()> wake,
                                               std::shared_ptr<void> ticket) {
  std::unique_ptr<CameraWatch> watch = audience_.add(options, std::move(wake), std::move(ticket));
  feed_.repeat_outage();
  return watch;
}

CameraStatus LiveCamera::status() const {
  CameraStatus status;
  status.name = options_.name;
  status.model = model_name();
  feed_.describe(status);
  return status;
}

CameraCounts LiveCamera::counts() const {
  std::unique_lock lock(mutex_);
  CameraCounts counts = counts_;
  lock.unlock();
  feed_.count(counts);
  audience_.count(counts);
  return counts;
}

}  // namespace boxcar
