#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <optional>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {

/// The order of a stream, whatever carries it: a window of frames are worked on at once, and their
/// answers leave in the order that the frames came. For one thread.
///
/// A `latest_only` frame is instead held until nothing of the stream is running, and any frame that
/// arrives meanwhile drops it.
template <class Answer>
class StreamSession {
 public:
  /// Call it once, on the session's thread, unless the session has gone.
  using Deliver = std::function<void(Answer)>;
  /// Starts on a frame. If that is `dropped`, it only has to answer with this error.
  using Start = std::function<void(const std::optional<Error>& dropped, const Deliver&)>;

  explicit StreamSession(size_t window) : window_(window) {}
  StreamSession(const StreamSession&) = delete;
  StreamSession& operator=(const StreamSession&) = delete;

  /// Whether the next frame should be read now.
  bool has_room() const {
    return last_was_latest_only_ ? slots_.size() < kMostDroppedWaiting : kept_ < window_;
  }
  bool empty() const { return slots_.empty(); }

  /// Without `may_hold`, even a `latest_only` frame starts at once.
  void add(Start start, bool latest_only = false, bool may_hold = true) {
    if (held_) {
      slots_.back().dropped = true;
      --kept_;
      start_held();
    }
    last_was_latest_only_ = latest_only;
    ++kept_;
    slots_.emplace_back();
    held_ = std::move(start);
    if (latest_only && may_hold) {
      start_held_if_idle();
    } else {
      start_held();
    }
  }

  /// The oldest frame's, or null if there is none yet. The frame keeps its place until pop().
  Answer* next_answer() {
    if (slots_.empty()) return nullptr;
    std::optional<Answer>& answer = slots_.front().answer;
    return answer ? &*answer : nullptr;
  }

  void pop() {
    if (!slots_.front().dropped) --kept_;
    slots_.pop_front();
    start_held_if_idle();
  }

 private:
  /// Answers go in order, so those of dropped frames wait behind the frame that is running.
  static constexpr size_t kMostDroppedWaiting = 1024;

  struct Slot {
    std::optional<Answer> answer;
    bool dropped = false;
  };

  void start_held_if_idle() {
    if (held_ && running_ == 0 && kept_ <= window_) start_held();
  }

  void start_held() {
    // A deque's elements stay in place as others come and go at its ends.
    Slot* const slot = &slots_.back();
    std::optional<Error> dropped;
    if (slot->dropped) dropped = Error(Code::kDropped, "a newer frame took this one's place");
    if (!slot->dropped) ++running_;
    std::exchange(held_, nullptr)(dropped, [this, slot](Answer answer) {
      if (!slot->dropped) --running_;
      slot->answer = std::move(answer);
      start_held_if_idle();
    });
  }

  const size_t window_;
  std::deque<Slot> slots_;  ///< Oldest first.
  Start held_;              ///< The newest slot's frame, if it has not started.
  size_t kept_ = 0;         ///< The slots that are not dropped.
  int running_ = 0;
  bool last_was_latest_only_ = false;
};

}  // namespace boxcar
