#include <grpcpp/create_channel.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "boxcar/v1/detector.grpc.pb.h"
#include "server/cli/image_service.h"

namespace boxcar {
namespace {

constexpr std::chrono::seconds kFirstAnswerWithin{10};

Code code_of(const grpc::Status& status) {
  switch (status.error_code()) {
    case grpc::INVALID_ARGUMENT:
      return Code::kInvalidArgument;
    case grpc::NOT_FOUND:
      return Code::kNotFound;
    case grpc::RESOURCE_EXHAUSTED:
      // gRPC has one code for both, so only the cure tells a full server from too large an image.
      return status.error_message().find("retry later") == std::string::npos
                 ? Code::kTooLarge
                 : Code::kResourceExhausted;
    case grpc::DEADLINE_EXCEEDED:
      return Code::kDeadlineExceeded;
    case grpc::CANCELLED:
      return Code::kCancelled;
    case grpc::UNAVAILABLE:
      return Code::kUnavailable;
    case grpc::UNIMPLEMENTED:
      return Code::kUnsupported;
    default:
      return Code::kInternal;
  }
}

std::shared_ptr<grpc::Channel> open_channel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxSendMessageSize(-1);
  arguments.SetMaxReceiveMessageSize(-1);
  // gRPC would follow https_proxy even here, and reach the proxy's loopback rather than ours.
  if (address.starts_with("localhost:") || address.starts_with("127.") ||
      address.starts_with("[::1]")) {
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  }
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

Reply to_reply(const v1::DetectResponse& response) {
  Reply reply{.model = response.model(),
              .id = response.id(),
              .size = {static_cast<int>(response.height()), static_cast<int>(response.width())}};
  for (const v1::Detection& found : response.detections()) {
    LabelledDetection detection{{}, found.score(), found.label_id(), found.label()};
    std::copy_n(found.box().begin(), std::min(found.box_size(), 4), detection.box.begin());
    reply.detections.push_back(std::move(detection));
  }
  return reply;
}

class RemoteService final : public ImageService {
 public:
  RemoteService(const std::string& address, std::string model)
      : stub_(v1::Detector::NewStub(open_channel(address))), model_(std::move(model)) {
    check_model(address);
  }

  Reply detect(Request request) override {
    v1::DetectRequest message;
    message.set_model(model_);
    message.set_image(std::move(request.image));
    if (request.threshold) message.set_threshold(*request.threshold);

    grpc::ClientContext context;
    const std::stop_callback cancel(request.cancelled, [&] { context.TryCancel(); });
    v1::DetectResponse response;
    const grpc::Status status = stub_->Detect(&context, message, &response);
    if (status.ok()) return to_reply(response);
    return {.error = Error(code_of(status), status.error_message())};
  }

  int concurrency() const override { return 16; }

 private:
  /// So that a wrong address or name is one error, and not one for each image.
  void check_model(const std::string& address) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kFirstAnswerWithin);
    v1::ListModelsResponse response;
    const grpc::Status status = stub_->ListModels(&context, {}, &response);
    if (!status.ok()) {
      fail(code_of(status), "cannot use the server at ", quote(address), ": ",
           quote(status.error_message()),
           "; check that 'boxcar serve' is ready, and that this is its gRPC port");
    }
    std::vector<std::string> names;
    for (const v1::Model& model : response.models()) {
      if (model.name() == model_ || (model_.empty() && response.models_size() == 1)) return;
      names.push_back(quote(model.name()));
    }
    if (names.empty()) fail(Code::kUnavailable, "the server has no model yet; retry shortly");
    require(!model_.empty(), "the server has several models, so give --name one of ",
            join_some(names));
    fail(Code::kNotFound, "no model is named ", quote(model_), "; the server has ",
         join_some(names));
  }

  std::unique_ptr<v1::Detector::Stub> stub_;
  std::string model_;
};

}  // namespace

std::unique_ptr<ImageService> remote_service(const std::string& address, const std::string& model) {
  return std::make_unique<RemoteService>(address, model);
}

}  // namespace boxcar
