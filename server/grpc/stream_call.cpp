#include <algorithm>
#include <optional>
#include <utility>

#include "server/grpc/call.h"
#include "server/pipeline/stream_session.h"

namespace boxcar {
namespace {

/// Until a stream has sent a frame, it is taken for one of raw 4K.
constexpr size_t kFirstFrameBytes = size_t{3840} * 2160 * 3;

/// Reads while its session has room. Once it stops reading, HTTP/2's flow control stops the
/// sender, and that covers a client which does not read its answers too.
class StreamCall final : public Call {
 public:
  StreamCall(CallEnvironment& environment, const Method& method)
      : Call(environment, method),
        reader_(method.new_reader ? method.new_reader() : method.read),
        // A stream on its own should never find the queue full.
        session_(std::min(environment.options.max_stream_frames,
                          environment.services.pipeline.options().batching.max_queue)) {}

  void on_server_change() override { advance(); }

 private:
  void begin() override {
    context_.AddInitialMetadata("x-request-id", caller_.call->request_id);
    errors_end_it_ = header("triton_grpc_error") == "true";
    advance();
  }

  /// Starts whatever can be started.
  void advance() {
    if (finished()) return;
    const bool wants_frames = !read_all_ && !ending_ && !environment_.ending_streams;
    if (wants_frames && !reading_ && session_.has_room()) read_frame();
    if (Answer* answer = session_.next_answer(); answer != nullptr && !writing_)
      write_oldest(*answer);
    if (!session_.empty()) return expire_at(kNoDeadline);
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
        take(reader_(*bytes, caller_));
      }
      advance();
    });
  }

  void take(const Work& work) {
    const auto start = [this, work](const std::optional<Error>& dropped,
                                    const StreamSession<Answer>::Deliver& deliver) {
      work.start(dropped ? dropped : check_room(), on_loop([this, deliver](Answer answer) {
                   deliver(std::move(answer));
                   advance();
                 }));
    };
    session_.add(start, work.latest_only,
                 work.latest_only && environment_.read_turns.may_hold(frame_bytes_));
  }

  void write_oldest(Answer& answer) {
    if (errors_end_it_ && answer.error && answer.error->code() != Code::kDropped)
      return finish(*answer.error);
    writing_ = true;
    write(std::move(answer.message), [this] {
      writing_ = false;
      session_.pop();
      advance();
    });
  }

  const Reader reader_;
  StreamSession<Answer> session_;
  size_t frame_bytes_ = kFirstFrameBytes;  ///< The last frame's.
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
