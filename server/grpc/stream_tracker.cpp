#include "server/grpc/stream_tracker.h"

#include <algorithm>
#include <utility>

namespace boxcar {

void StreamTracker::submit(Pipeline& pipeline, Request request, StreamTime time,
                           Pipeline::Callback done) {
  Frame prepared;
  if (const auto error = error_of([&] { prepared = prepare(pipeline, request, time); }))
    return done(pipeline.refuse(request, *error));
  prepared.done = std::move(done);

  std::unique_lock lock(mutex_);
  // A deque's elements stay in place as others come and go at its ends.
  Frame* const frame = &frames_.emplace_back(std::move(prepared));
  lock.unlock();
  pipeline.submit(std::move(request), [self = shared_from_this(), frame](Reply reply) {
    self->finish(*frame, std::move(reply));
  });
}

StreamTracker::Frame StreamTracker::prepare(const Pipeline& pipeline, Request& request,
                                            StreamTime time) {
  request.pinned = pipeline.find_model(request.model);
  const DetectorInfo& info = request.pinned->info();
  Frame frame;
  frame.model = request.pinned;
  frame.seconds = time.seconds;
  frame.limits = TrackedLimits::take_from(request.options, info.score_threshold, info.score_floor);
  info.check_threshold(frame.limits.threshold);
  require(time_from_client_.value_or(time.from_client) == time.from_client,
          "set time on every frame of a tracked stream or on none; the earlier frames had ",
          time.from_client ? "none" : "one");
  time_from_client_ = time.from_client;
  return frame;
}

void StreamTracker::finish(Frame& frame, Reply reply) {
  std::deque<Frame> finished;
  {
    const std::lock_guard lock(mutex_);
    frame.reply = std::move(reply);
    for (; !frames_.empty(); frames_.pop_front()) {
      Frame& oldest = frames_.front();
      if (!oldest.reply) break;
      Reply& answer = *oldest.reply;
      // To the tracker, a frame that failed or was dropped is only a gap in time.
      if (!answer.error) answer.error = error_of([&] { track(oldest, answer.detections); });
      finished.push_back(std::move(oldest));
    }
  }
  for (Frame& one : finished) {
    if (one.reply) one.done(*std::move(one.reply));
  }
}

void StreamTracker::track(const Frame& frame, Detections& found) {
  // Tracks outlast a change of model or version, unless label ids now mean something else.
  if (labels_ != frame.model->info().labels) {
    tracker_ = Tracker();
    labels_ = frame.model->info().labels;
    earlier_ids_ = highest_id_;
  }
  tracker_.update(frame.seconds, frame.limits.threshold, found);
  for (TrackId& id : found.track_ids) {
    if (!id) continue;
    *id += earlier_ids_;
    highest_id_ = std::max(highest_id_, *id);
  }
  frame.limits.cut(found);
}

}  // namespace boxcar
