// boxcar.v1.Detector/Watch.

#include <atomic>
#include <chrono>
#include <optional>
#include <utility>

#include "server/grpc/call.h"
#include "server/grpc/detector_messages.h"

namespace boxcar {
namespace {

/// For a watcher to take its last response and the status, once the call is to end.
constexpr std::chrono::seconds kTimeToEnd{1};

/// Writes one response at a time. Meanwhile the camera keeps the last few, so a slow watcher costs
/// no more than that, and does not count against the room for other calls' answers.
class CameraCall final : public Call {
 public:
  using Call::Call;

  void on_server_change() override { advance(); }

 private:
  void begin() override {
    read_request([this](grpc::ByteBuffer& bytes) {
      if (caller_.cancelled.stop_requested()) return;
      if (environment_.ending_streams) return finish(stopping_status());
      if (const auto error = error_of([&] { open(bytes); })) return finish(*error);
      // The headers tell the client that no later frame will pass it by.
      context_.AddInitialMetadata("x-request-id", caller_.call->request_id);
      writing_ = true;
      write_headers([this] { on_written(); });
    });
  }

  void open(grpc::ByteBuffer& bytes) {
    parse_message(bytes, request_);
    auto wake = [this, loop = environment_.loop, weak = weak_from_this()] {
      if (woken_.exchange(true)) return;
      loop->post([this, weak] {
        const std::shared_ptr<Call> alive = weak.lock();
        if (!alive) return;
        woken_ = false;
        advance();
      });
    };
    watch_ = environment_.services.cameras.watch(
        request_.camera(), {.track = request_.track(), .pictures = request_.pictures()},
        std::move(wake));
  }

  void end() override { watch_.reset(); }

  /// A key can be revoked while the camera is silent.
  void on_tick() override { advance(); }

  void on_written() {
    writing_ = false;
    advance();
  }

  void advance() {
    if (finished()) return;
    if (watch_ && environment_.ending_streams) end_with(stopping_status());
    if (watch_) {
      if (const auto revoked = error_of([this] { check_key(); })) end_with(to_status(*revoked));
    }
    if (writing_) return;
    if (ending_) return finish(*ending_);
    const CameraResultHandle result = watch_ ? watch_->take() : nullptr;
    if (!result) return;
    writing_ = true;
    write(to_response(*result).SerializeAsString(), [this] { on_written(); });
  }

  void end_with(grpc::Status status) {
    ending_ = std::move(status);
    watch_.reset();
    cut_off_at(steady_now() + kTimeToEnd);
  }

  v1::DetectResponse to_response(const CameraResult& result) const {
    v1::DetectResponse response;
    response.set_camera(result.camera);
    response.set_frame(result.frame);
    response.set_time(result.seconds);
    response.set_request_id(caller_.call->request_id);
    write_reply(result.reply, response);
    if (result.tracked) response.set_tracked(true);
    if (request_.pictures()) response.set_picture(result.picture);
    return response;
  }

  v1::WatchRequest request_;
  std::optional<grpc::Status> ending_;
  bool writing_ = false;
  std::atomic<bool> woken_ = false;
  std::unique_ptr<CameraWatch> watch_;  ///< Last, since its `wake` uses the rest.
};

}  // namespace

std::shared_ptr<Call> make_camera_call(CallEnvironment& environment, const Method& method) {
  return std::make_shared<CameraCall>(environment, method);
}

}  // namespace boxcar
