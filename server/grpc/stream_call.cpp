#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "server/grpc/call.h"

namespace boxcar {
namespace {

/// Answers go in order, so those of dropped frames wait behind the frame that is running.
constexpr size_t kMostDroppedWaiting = 1024;
/// Until a stream has sent a frame, it is taken for one of raw 4K.
constexpr size_t kFirstFrameBytes = size_t{3840} * 2160 * 3;

/// Reads while fewer than a window of frames are unanswered. Once it stops reading, HTTP/2's flow
/// control stops the sender, and that covers a client which does not read its answers too.
///
/// A `latest_only` frame is instead held until nothing of the stream is running, and any frame that
/// arrives meanwhile drops it.
class StreamCall final : public Call {
 public:
  StreamCall(CallEnvironment& environment, const Method& method)
      : Call(environment, method),
        // A stream on its own should never find the queue full.
        window_(std::min(environment.options.max_stream_frames,
                         environment.services.pipeline.options().batching.max_queue)) {}

  void on_server_change() override { advance(); }

 private:
  struct Slot {
    std::optional<Answer> answer;
    bool dropped = false;
  };
  struct Held {
    Work work;
    Slot* slot;
  };

  void begin() override {
    context_.AddInitialMetadata("x-request-id", caller_.call->request_id);
    errors_end_it_ = header("triton_grpc_error") == "true";
    advance();
  }

  /// Starts whatever can be started.
  void advance() {
    if (finished()) return;
    if (held_ && running_ == 0 && kept_ <= window_) start(*std::exchange(held_, {}));
    const bool wants_frames = !read_all_ && !ending_ && !environment_.ending_streams;
    const bool has_room = live_ ? slots_.size() < kMostDroppedWaiting : kept_ < window_;
    if (wants_frames && !reading_ && has_room) read_frame();
    if (!writing_ && !slots_.empty() && slots_.front().answer) write_oldest();
    if (!slots_.empty()) return expire_at(kNoDeadline);
    if (!wants_frames)
      return finish(ending_ ? *ending_ : read_all_ ? grpc::Status::OK : stopping_status());
    expire_at(after(steady_now(), environment_.options.idle_timeout),
              {grpc::UNAVAILABLE, "no frame has come within --idle-timeout. Open another stream"});
  }

  void read_frame() {
    reading_ = true;
    environment_.read_turns.ask(this, frame_bytes_, [this, weak = weak_from_this()] {
      if (weak.expired() || finished() || caller_.cancelled.stop_requested()) return false;
      read_in_turn();
      return true;
    });
  }

  void end() override { environment_.read_turns.finish(this); }

  void read_in_turn() {
    read([this](grpc::ByteBuffer* bytes) {
      reading_ = false;
      environment_.read_turns.finish(this);
      read_all_ = bytes == nullptr;
      if (read_all_) return advance();
      if (const auto revoked = error_of([this] { check_key(); })) {
        ending_ = to_status(*revoked);
      } else {
        frame_bytes_ = bytes->Length();
        take(method_.read(*bytes, caller_));
      }
      advance();
    });
  }

  void take(Work work) {
    if (held_) {
      held_->slot->dropped = true;
      --kept_;
      start(*std::exchange(held_, {}));
    }
    live_ = work.latest_only;
    ++kept_;
    // A deque's elements stay in place as others come and go at its ends.
    held_ = {std::move(work), &slots_.emplace_back()};
    if (!live_ || !environment_.read_turns.may_hold(frame_bytes_)) start(*std::exchange(held_, {}));
  }

  void start(const Held& frame) {
    Slot* const slot = frame.slot;
    std::optional<Error> refusal = check_room();
    if (slot->dropped) refusal = Error(Code::kDropped, "a newer frame took this one's place");
    if (!slot->dropped) ++running_;
    frame.work.start(refusal, on_loop([this, slot](Answer answer) {
                       if (!slot->dropped) --running_;
                       slot->answer = std::move(answer);
                       advance();
                     }));
  }

  void write_oldest() {
    Slot& oldest = slots_.front();
    if (errors_end_it_ && oldest.answer->error && !oldest.dropped)
      return finish(*oldest.answer->error);
    writing_ = true;
    write(std::move(oldest.answer->message), [this] {
      writing_ = false;
      if (!slots_.front().dropped) --kept_;
      slots_.pop_front();
      advance();
    });
  }

  const size_t window_;
  /// Oldest first. Each is empty until it is answered, and leaves once that is written.
  std::deque<Slot> slots_;
  size_t kept_ = 0;                        ///< The slots that are not dropped.
  size_t frame_bytes_ = kFirstFrameBytes;  ///< The last frame's.
  int running_ = 0;
  std::optional<Held> held_;
  bool live_ = false;  ///< Whether the last frame was `latest_only`.
  bool errors_end_it_ = false;
  bool reading_ = false;
  bool writing_ = false;
  bool read_all_ = false;
  std::optional<grpc::Status> ending_;
};

}  // namespace

std::shared_ptr<Call> make_stream_call(CallEnvironment& environment, const Method& method) {
  return std::make_shared<StreamCall>(environment, method);
}

}  // namespace boxcar
