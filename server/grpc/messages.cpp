#include "server/grpc/messages.h"

#include <chrono>
#include <utility>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>
#include <grpcpp/support/slice.h>

#include "boxcar/v1/detector.pb.h"

namespace boxcar {
namespace {

constexpr const char* kNotARequest =
    "the message is not a valid boxcar.v1.DetectRequest. Its strings must be UTF-8";
constexpr size_t kMaxIdBytes = 1024;
constexpr int kMaxFields = 100'000;

grpc::StatusCode to_status_code(Code code) {
  switch (code) {
    case Code::kInvalidArgument:
      return grpc::INVALID_ARGUMENT;
    case Code::kNotFound:
      return grpc::NOT_FOUND;
    case Code::kTooLarge:  // As gRPC answers a message that is too large.
    case Code::kResourceExhausted:
      return grpc::RESOURCE_EXHAUSTED;
    case Code::kDeadlineExceeded:
      return grpc::DEADLINE_EXCEEDED;
    case Code::kCancelled:
      return grpc::CANCELLED;
    case Code::kUnavailable:
      return grpc::UNAVAILABLE;
    case Code::kUnsupported:
      return grpc::UNIMPLEMENTED;
    case Code::kInternal:
      break;
  }
  return grpc::INTERNAL;
}

PixelFormat to_pixel_format(v1::PixelFormat format) {
  switch (format) {
    case v1::PIXEL_FORMAT_RGB:
      return PixelFormat::kRgb;
    case v1::PIXEL_FORMAT_BGR:
      return PixelFormat::kBgr;
    case v1::PIXEL_FORMAT_GRAY:
      return PixelFormat::kGray;
    default:
      fail(Code::kInvalidArgument,
           "set pixels.format to PIXEL_FORMAT_RGB, PIXEL_FORMAT_BGR or PIXEL_FORMAT_GRAY");
  }
}

/// Two bytes of a repeated or unknown field take dozens once parsed, so a message within the size
/// limit could otherwise take gigabytes. This steps over the image without reading it.
void check_field_count(grpc::ByteBuffer& message) {
  using Wire = google::protobuf::internal::WireFormatLite;
  const uint32_t pixels_tag =
      Wire::MakeTag(v1::DetectRequest::kPixelsFieldNumber, Wire::WIRETYPE_LENGTH_DELIMITED);
  grpc::ProtoBufferReader reader(&message);
  google::protobuf::io::CodedInputStream input(&reader);
  int64_t pixels_end = 0;
  for (int fields = 0; fields < kMaxFields; ++fields) {
    const uint32_t tag = input.ReadTag();
    require(Wire::GetTagWireType(tag) != Wire::WIRETYPE_START_GROUP, kNotARequest);
    uint32_t length = 0;
    if (tag == pixels_tag && input.CurrentPosition() > pixels_end && input.ReadVarint32(&length)) {
      pixels_end = int64_t{input.CurrentPosition()} + length;
    } else if (!Wire::SkipField(&input, tag)) {
      return;  // The end, or damage that the parser will report.
    }
  }
  fail(Code::kInvalidArgument, "the request has ", kMaxFields,
       " fields or more. Send fewer labels");
}

bool parse(grpc::ByteBuffer& message, v1::DetectRequest& parsed) {
  // The client is told; without this, it could also fill the log.
  const google::protobuf::LogSilencer silence;
  grpc::ProtoBufferReader reader(&message);
  return reader.status().ok() && parsed.ParseFromZeroCopyStream(&reader);
}

float milliseconds(Seconds time) { return std::chrono::duration<float, std::milli>(time).count(); }

void write_result(const Reply& reply, v1::DetectResponse& response) {
  response.set_model(reply.model);
  response.set_width(reply.size.width);
  response.set_height(reply.size.height);
  for (const LabelledDetection& found : reply.detections) {
    v1::Detection& detection = *response.add_detections();
    detection.mutable_box()->Add(found.box.begin(), found.box.end());
    detection.set_score(found.score);
    detection.set_label_id(found.label_id);
    detection.set_label(found.label);
  }
  v1::Timings& timings = *response.mutable_timings();
  timings.set_queue_ms(milliseconds(reply.timings.queue));
  timings.set_decode_ms(milliseconds(reply.timings.decode));
  timings.set_preprocess_ms(milliseconds(reply.timings.preprocess));
  timings.set_inference_ms(milliseconds(reply.timings.inference));
  timings.set_postprocess_ms(milliseconds(reply.timings.postprocess));
  timings.set_total_ms(milliseconds(reply.timings.total));
}

}  // namespace

void read_request(grpc::ByteBuffer& message, Request& request) {
  check_field_count(message);
  v1::DetectRequest parsed;
  require(parse(message, parsed), kNotARequest);
  require(parsed.id().size() <= kMaxIdBytes, "the id has ", parsed.id().size(),
          " bytes, and the most is ", kMaxIdBytes);

  request.id = std::move(*parsed.mutable_id());
  request.model = std::move(*parsed.mutable_model());
  if (parsed.has_pixels()) {
    v1::Pixels& pixels = *parsed.mutable_pixels();
    request.pixels = {pixels.width(), pixels.height(), to_pixel_format(pixels.format())};
    request.image = std::move(*pixels.mutable_data());
  } else {
    request.image = std::move(*parsed.mutable_image());
  }
  if (parsed.has_threshold()) request.threshold = parsed.threshold();
  request.max_detections = parsed.max_detections();
  request.labels.assign(parsed.labels().begin(), parsed.labels().end());
}

grpc::ByteBuffer write_reply(const Reply& reply) {
  v1::DetectResponse response;
  response.set_id(reply.id);
  if (reply.error) {
    response.set_error(reply.error->what());
    response.set_error_code(to_status_code(reply.error->code()));
  } else {
    write_result(reply, response);
  }
  const grpc::Slice bytes(response.SerializeAsString());
  return {&bytes, 1};
}

grpc::Status to_status(const Error& error) { return {to_status_code(error.code()), error.what()}; }

grpc::Status stopping_status() {
  return {grpc::UNAVAILABLE,
          "the server is stopping. Connect again, and resend what has no answer"};
}

}  // namespace boxcar
