#include "server/cli/remote_service.h"

#include <grpcpp/create_channel.h>

#include <chrono>
#include <cstdlib>
#include <limits>
#include <sstream>
#include <utility>

#include "boxcar/v1/detector.grpc.pb.h"
#include "engine/base/ascii.h"
#include "engine/formats/input_file.h"
#include "server/grpc/detector_messages.h"
#include "server/pipeline/machine.h"

namespace boxcar {
namespace {

constexpr std::chrono::seconds kFirstAnswerWithin{10};
/// Time for a second name server to answer, which is asked after 5 seconds.
constexpr int kResolveWithinMs = 6000;
constexpr int kResolveAgainAfterMs = 1000;
constexpr size_t kMaxSecretBytes = size_t{4} << 20U;
/// An address may have several replicas behind it, any of which may be stopping.
constexpr const char* kRetryPolicy = R"({
  "methodConfig": [{"name": [{}], "retryPolicy": {
    "maxAttempts": 5, "initialBackoff": "0.2s", "maxBackoff": "2s", "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"]}}]})";

/// gRPC has one code for that and for a full server. It refuses the very largest itself, in words.
bool is_too_large(const grpc::Status& status, const grpc::ClientContext& context) {
  return context.GetServerTrailingMetadata().contains("grpc-retry-pushback-ms") ||
         status.error_message().find("larger than max") != std::string::npos;
}

Code code_of(const grpc::Status& status, const grpc::ClientContext& context) {
  switch (status.error_code()) {
    case grpc::INVALID_ARGUMENT:
      return Code::kInvalidArgument;
    case grpc::NOT_FOUND:
      return Code::kNotFound;
    case grpc::RESOURCE_EXHAUSTED:
      return is_too_large(status, context) ? Code::kTooLarge : Code::kResourceExhausted;
    case grpc::DEADLINE_EXCEEDED:
      return Code::kDeadlineExceeded;
    case grpc::CANCELLED:
      return Code::kCancelled;
    case grpc::UNAVAILABLE:
      return Code::kUnavailable;
    case grpc::UNIMPLEMENTED:
      return Code::kUnsupported;
    case grpc::UNAUTHENTICATED:
      return Code::kUnauthenticated;
    case grpc::PERMISSION_DENIED:
      return Code::kPermissionDenied;
    default:
      return Code::kInternal;
  }
}

std::shared_ptr<grpc::ChannelCredentials> credentials_of(const RemoteOptions& options) {
  if (!options.tls && options.tls_ca.empty() && options.tls_cert.empty()) {
    return grpc::InsecureChannelCredentials();
  }
  const auto pem = [](const std::string& path) {
    if (path.empty()) return std::string();
    std::string text = read_text_file(path, kMaxSecretBytes);
    require(text.find("-----BEGIN ") != std::string::npos, quote_path(path), " is not a PEM file");
    return text;
  };
  return grpc::SslCredentials({pem(options.tls_ca), pem(options.tls_key), pem(options.tls_cert)});
}

/// Empty if there is none.
std::string api_key_of(const RemoteOptions& options) {
  const char* variable = std::getenv("BOXCAR_API_KEY");
  const bool in_file = !options.api_key_file.empty();
  const std::string text = in_file ? read_text_file(options.api_key_file, kMaxSecretBytes)
                                   : std::string(variable == nullptr ? "" : variable);
  std::string key;
  std::istringstream(std::string(without_byte_order_mark(text))) >> key;
  require(!(in_file && key.empty()) && is_visible_ascii(key),
          in_file ? quote_path(options.api_key_file) : "BOXCAR_API_KEY",
          " does not start with an API key, which is ASCII");
  return key;
}

std::shared_ptr<grpc::Channel> open_channel(const RemoteOptions& options) {
  const std::string& address = options.address;
  grpc::ChannelArguments arguments;
  arguments.SetMaxSendMessageSize(-1);
  arguments.SetMaxReceiveMessageSize(-1);
  // gRPC would follow https_proxy even here, and reach the proxy's loopback rather than ours.
  if (address.starts_with("localhost:") || address.starts_with("127.") ||
      address.starts_with("[::1]")) {
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  } else {
    arguments.SetLoadBalancingPolicyName("round_robin");
  }
  // By default gRPC waits two minutes for a name server, and 30 seconds before it asks again.
  arguments.SetInt(GRPC_ARG_DNS_ARES_QUERY_TIMEOUT_MS, kResolveWithinMs);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, kResolveAgainAfterMs);
  arguments.SetServiceConfigJSON(kRetryPolicy);
  // By default, a request of over 256 KiB is never sent again.
  arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, std::numeric_limits<int>::max());
  return grpc::CreateCustomChannel(address, credentials_of(options), arguments);
}

void write_pixels(const PixelLayout& layout, std::string bytes, v1::Pixels& message) {
  message.set_width(static_cast<uint32_t>(layout.width));
  message.set_height(static_cast<uint32_t>(layout.height));
  message.set_format(layout.format == PixelFormat::kRgb   ? v1::PIXEL_FORMAT_RGB
                     : layout.format == PixelFormat::kBgr ? v1::PIXEL_FORMAT_BGR
                                                          : v1::PIXEL_FORMAT_GRAY);
  message.set_data(std::move(bytes));
}

Reply to_reply(const v1::DetectResponse& response) {
  Reply reply{.model = response.model(),
              .id = response.id(),
              .size = {static_cast<int>(response.height()), static_cast<int>(response.width())}};
  read_detections(response, reply);
  return reply;
}

class RemoteService final : public ImageService {
 public:
  explicit RemoteService(const RemoteOptions& options)
      : stub_(v1::Detector::NewStub(open_channel(options))),
        model_(options.model),
        key_(api_key_of(options)) {
    check_model(options.address);
  }

  Reply detect(Request request) override {
    v1::DetectRequest message;
    message.set_model(model_);
    if (request.pixels) {
      write_pixels(*request.pixels, std::move(request.image), *message.mutable_pixels());
    } else {
      message.set_image(std::move(request.image));
    }
    write_options(request.options, message);

    grpc::ClientContext context;
    add_key(context);
    const std::stop_callback cancel(request.cancelled, [&] { context.TryCancel(); });
    v1::DetectResponse response;
    const grpc::Status status = stub_->Detect(&context, message, &response);
    if (status.ok()) return to_reply(response);
    return {.error = Error(code_of(status, context), status.error_message())};
  }

  int concurrency() const override { return 16; }

  const std::vector<std::string>& labels() const override { return labels_; }
  bool first_label_is_class() const override { return first_label_is_class_; }
  Thresholds thresholds() const override { return thresholds_; }
  DecodeOptions decoding() const override { return {.fit_unknown_bits = true}; }

  size_t spare_memory() const override { return budget_; }
  size_t memory_for(std::string_view image) const override {
    return image.size() + read_image_header(image).decode_bytes;
  }

 private:
  void add_key(grpc::ClientContext& context) const {
    if (!key_.empty()) context.AddMetadata("authorization", "Bearer " + key_);
  }

  /// So that a wrong address or name is one error, and not one for each image.
  void check_model(const std::string& address) {
    grpc::ClientContext context;
    add_key(context);
    context.set_deadline(std::chrono::system_clock::now() + kFirstAnswerWithin);
    v1::ListModelsResponse response;
    const grpc::Status status = stub_->ListModels(&context, {}, &response);
    if (status.error_code() == grpc::UNAUTHENTICATED) {
      fail(Code::kUnauthenticated, "the server at ", quote(address),
           key_.empty() ? " needs an API key" : " does not know this API key",
           "; set BOXCAR_API_KEY, or give --api-key-file");
    }
    if (status.error_message().find("DNS resolution failed") != std::string::npos) {
      fail(Code::kUnavailable, "the name in ", quote(address),
           " does not resolve; check its spelling, or give the server's IP address (",
           quote(status.error_message()), ")");
    }
    if (!status.ok()) {
      fail(code_of(status, context), "cannot use the server at ", quote(address), ": ",
           quote(status.error_message()),
           "; check that 'boxcar serve' is ready, that this is its gRPC port, and that TLS is on "
           "at both ends or neither");
    }
    std::vector<std::string> names;
    for (const v1::Model& model : response.models()) {
      if (model.name() == model_ || (model_.empty() && response.models_size() == 1)) {
        labels_.assign(model.labels().begin(), model.labels().end());
        first_label_is_class_ = model.first_label_is_class();
        thresholds_ = {model.threshold(), model.least_threshold()};
        return;
      }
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
  std::string key_;
  std::vector<std::string> labels_;
  bool first_label_is_class_ = false;
  Thresholds thresholds_;
  size_t budget_ = default_memory_budget();
};

}  // namespace

std::unique_ptr<ImageService> remote_service(const RemoteOptions& options) {
  return std::make_unique<RemoteService>(options);
}

}  // namespace boxcar
