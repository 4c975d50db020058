#include "server/grpc/detector_service.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "server/grpc/messages.h"

namespace boxcar {
namespace {

class DetectCall final : public Call {
 public:
  DetectCall(DetectorService& service, CallEnvironment& environment)
      : Call(environment), service_(service) {}

 private:
  void request(grpc::ServerCompletionQueue* queue, void* tag) override {
    service_.RequestDetect(&context_, &message_, &responder_, queue, queue, tag);
  }

  void begin() override {
    detect(message_, [this](const Reply& reply) {
      if (!reply.error) return responder_.Finish(write_reply(reply), grpc::Status::OK, then());
      // Its status is a full queue's too. This is gRPC's own way to say "do not retry".
      if (reply.error->code() == Code::kTooLarge) {
        context_.AddTrailingMetadata("grpc-retry-pushback-ms", "-1");
      }
      responder_.FinishWithError(to_status(*reply.error), then());
    });
  }

  DetectorService& service_;
  grpc::ByteBuffer message_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> responder_{&context_};
};

/// Reads while fewer than a window of frames are unanswered. Once it stops reading, HTTP/2's flow
/// control stops the sender, and that covers a client which does not read its answers too.
class DetectStreamCall final : public Call {
 public:
  DetectStreamCall(DetectorService& service, CallEnvironment& environment)
      : Call(environment),
        service_(service),
        // A stream on its own should never find the queue full.
        window_(std::min(environment.options.max_stream_frames,
                         environment.pipeline.options().batching.max_queue)) {}

  void on_server_change() override { advance(); }

 private:
  void request(grpc::ServerCompletionQueue* queue, void* tag) override {
    service_.RequestDetectStream(&context_, &stream_, queue, queue, tag);
  }

  void begin() override { advance(); }

  /// Starts whatever can be started.
  void advance() {
    if (finished_) return;
    const bool wants_frames = !read_all_ && !environment_.ending_streams;
    if (wants_frames && !reading_ && unanswered_.size() < window_) read();
    if (!writing_ && !unanswered_.empty() && unanswered_.front()) write();
    if (!wants_frames && unanswered_.empty()) {
      finished_ = true;
      stream_.Finish(read_all_ ? grpc::Status::OK : stopping_status(), then());
    }
  }

  void read() {
    reading_ = true;
    stream_.Read(&message_, then([this](bool ok) {
      reading_ = false;
      read_all_ = !ok;
      if (ok && !finished_) submit();
      advance();
    }));
  }

  void submit() {
    // A deque's elements stay in place as others come and go at its ends.
    detect(message_, [this, &answer = unanswered_.emplace_back()](Reply reply) {
      answer = std::move(reply);
      advance();
    });
  }

  void write() {
    writing_ = true;
    stream_.Write(write_reply(*unanswered_.front()), then([this](bool ok) {
                    writing_ = false;
                    finished_ = !ok;
                    unanswered_.pop_front();
                    advance();
                  }));
  }

  DetectorService& service_;
  const size_t window_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context_};
  grpc::ByteBuffer message_;
  /// Oldest first. Each is empty until the pipeline answers, and leaves once it is written.
  std::deque<std::optional<Reply>> unanswered_;
  bool reading_ = false;
  bool writing_ = false;
  bool read_all_ = false;
  bool finished_ = false;
};

class ListModelsCall final : public Call {
 public:
  ListModelsCall(DetectorService& service, CallEnvironment& environment)
      : Call(environment), service_(service) {}

 private:
  void request(grpc::ServerCompletionQueue* queue, void* tag) override {
    service_.RequestListModels(&context_, &request_, &responder_, queue, queue, tag);
  }

  void begin() override {
    if (!environment_.pipeline.ready()) {
      return responder_.FinishWithError(
          {grpc::UNAVAILABLE, "the server is starting or stopping. Try again"}, then());
    }
    v1::ListModelsResponse response;
    for (const ModelHandle& model : environment_.pipeline.models()) {
      const DetectorInfo& info = model->info();
      v1::Model& entry = *response.add_models();
      entry.set_name(model->name);
      entry.set_architecture(info.architecture);
      entry.mutable_labels()->Add(info.labels.begin(), info.labels.end());
      entry.set_threshold(info.score_threshold);
      entry.set_max_detections(info.max_detections);
      entry.set_device(model->device->name);
      entry.set_precision(to_string(model->device->precision));
    }
    responder_.Finish(response, grpc::Status::OK, then());
  }

  DetectorService& service_;
  v1::ListModelsRequest request_;
  grpc::ServerAsyncResponseWriter<v1::ListModelsResponse> responder_{&context_};
};

}  // namespace

void serve_detector(DetectorService& service, CallEnvironment& environment) {
  Call::serve([&] { return std::make_shared<DetectCall>(service, environment); });
  Call::serve([&] { return std::make_shared<DetectStreamCall>(service, environment); });
  Call::serve([&] { return std::make_shared<ListModelsCall>(service, environment); });
}

}  // namespace boxcar
